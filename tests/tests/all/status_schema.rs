//! The checked-in JSON Schema follows the type.

use gateway_classifier::agents::Liveness::{Alive, Dead};
use gateway_classifier::agents::{self, Row};
use gateway_status::{Agent, AgentState};
use serde_json::json;

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../schema/gateway-status.schema.json"
);

#[test]
fn the_checked_in_schema_is_the_generated_one() {
    let mut schema = gateway_status::json_schema();
    // Otherwise the order of keys would follow the features that other crates ask of serde_json.
    schema.ensure_object().sort_keys();
    (schema.ensure_object().values_mut()).for_each(serde_json::Value::sort_all_objects);
    let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(FILE, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == generated,
        "the schema is out of date: run `UPDATE_SCHEMA=1 cargo test --workspace --test all status_schema`"
    );
}

#[test]
fn the_agents_states_are_known_to_the_liveness_rule_and_a_later_one_is_still_read() {
    let liveness = |state: &AgentState| {
        assert_eq!(json!(state), state.as_str());
        let mut row = Row::new("agent", "sdk");
        row.executor = Some(state.as_str().to_owned());
        agents::classify(&[row])["agent"].liveness
    };
    assert_eq!(
        Vec::from_iter(AgentState::WRITTEN.iter().map(liveness)),
        [Alive, Alive, Alive, Dead, Dead]
    );
    let later = json!({"state": "compacting", "running": 1, "waiting": 2, "model": "x"});
    assert_eq!(
        serde_json::from_value::<Agent>(later).unwrap(),
        Agent::new(AgentState::Unknown, 1, 2)
    );
}
