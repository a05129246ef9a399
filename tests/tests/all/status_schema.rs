//! The checked-in JSON Schema follows the type.

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../schema/gateway-status.schema.json"
);

#[test]
fn the_checked_in_schema_is_the_generated_one() {
    let generated = serde_json::to_string_pretty(&gateway_status::json_schema()).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(FILE, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == generated,
        "the schema is out of date: run `UPDATE_SCHEMA=1 cargo test --workspace --test all status_schema`"
    );
}
