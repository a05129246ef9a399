//! The records of the owner's reviews, and the results that are owed for messages to the bridge. All of it blocks.
//!
//! They are written from the ledger, so that the Python bridge can take over, and read only when it may have run.

use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::disk::RESULT_LIMIT;
use gateway_bridge_core::tasks::{FoundReview, ReviewRecord};
use gateway_bridge_core::text::markers::Skip;
use gateway_bridge_core::wire::ids::{GatewayId, LocalId, ReviewId};
use serde_json::{Map, Value, json};

use super::Workspace;
use crate::os::{files, private};

/// JSON can take six bytes for one of the answer's.
const RECORD_LIMIT: u64 = 7 * RESULT_LIMIT;

/// The key that says when a person deleted a record's text, which is then never written again.
const DELETED_AT: &str = "body_deleted_at";

/// The directory of the open records, and its archive.
pub fn directories(workspace: &Workspace) -> [PathBuf; 2] {
    let open = workspace.state.join("withheld-team-results");
    [open.clone(), open.join("archive")]
}

/// Where a record is while it is open, and afterwards.
pub fn paths(workspace: &Workspace, id: &ReviewId) -> [PathBuf; 2] {
    directories(workspace).map(|directory| directory.join(format!("{id}.json")))
}

/// Whether the owner has yet to settle the review of this task's answer.
pub fn is_open(workspace: &Workspace, task: &LocalId) -> bool {
    paths(workspace, &ReviewId::of(task))[0].exists()
}

/// The answer, as its record has it.
pub fn withheld_body(record: &Path) -> Option<String> {
    Some(read(record)?.get("withheld_body")?.as_str()?.to_owned())
}

/// Keeps the keys that another bridge has added. `text` is the answer, while the ledger has it.
pub fn write(
    workspace: &Workspace,
    record: &ReviewRecord,
    text: Option<String>,
    now: u64,
) -> io::Result<()> {
    let _lock = lock(workspace)?;
    let [open, archived] = paths(workspace, &record.id);
    let keys = |keys: &Value| keys.as_object().cloned().unwrap_or_default();
    let created_at = jiff::Timestamp::from_second(now as i64).unwrap_or_default();

    let mut file = keys(&record.first_keys);
    file.insert("created_at".to_owned(), json!(created_at.to_string()));
    file.extend(read(&open).or_else(|| read(&archived)).unwrap_or_default());
    file.extend(keys(&record.keys));
    let text = text.filter(|_| !file.contains_key(DELETED_AT));
    file.extend(text.map(|text| ("withheld_body".to_owned(), text.into())));
    let (place, other) = match record.is_over {
        true => (archived, open),
        false => (open, archived),
    };
    private::replace(&place, &serde_json::to_vec(&file)?)?;
    files::remove_if_present(&other)
}

/// Takes the answer out of a record. An open one becomes kept private, so that the Python bridge posts nothing either.
pub fn delete_text(workspace: &Workspace, id: &ReviewId, now: f64) -> io::Result<()> {
    let _lock = lock(workspace)?;
    for path in paths(workspace, id) {
        let Some(mut record) = read(&path).map(Value::from) else {
            continue;
        };
        (record["withheld_body"], record[DELETED_AT]) = (json!(""), json!(now));
        if record["status"] == "pending_dm" || record["status"] == "awaiting_owner" {
            record["card_resolution_pending"] = json!(record["dm_event_id"].is_string());
            (record["status"], record["decision"]) = (json!("kept_private"), json!("sensitive"));
            record["resolved_at"] = json!(now);
        }
        private::replace(&path, &serde_json::to_vec(&record)?)?;
    }
    Ok(())
}

fn lock(workspace: &Workspace) -> io::Result<impl Sized> {
    let [directory, _] = directories(workspace);
    private::make_directory(&directory).map_err(files::at(&directory))?;
    private::lock(&directory.join("issued/.lock"))
}

/// Every record that can be read, of every instance. An archived one comes last, and so has the last word.
pub fn find_all(workspace: &Workspace) -> Vec<(ReviewId, FoundReview)> {
    let mut found = Vec::new();
    for directory in directories(workspace) {
        for name in files::names_in(&directory).unwrap_or_default() {
            let stem = name.strip_suffix(".json").unwrap_or_default();
            let Ok(id) = ReviewId::try_from(stem.to_owned()) else {
                continue;
            };
            let path = directory.join(name);
            match read(&path).and_then(|record| FoundReview::parse(id.clone(), &record.into())) {
                Some(review) => found.push((id, review)),
                None => tracing::warn!("ignoring {}, which is no review's record", path.display()),
            }
        }
    }
    found
}

fn read(path: &Path) -> Option<Map<String, Value>> {
    serde_json::from_str(&files::read_text_no_follow(path, RECORD_LIMIT).ok()??).ok()
}

/// Writes the result that a message to the bridge is owed, or removes it.
pub fn write_owed(workspace: &Workspace, id: &GatewayId, body: Option<&str>) -> io::Result<()> {
    let path = owed_directory(workspace).join(format!("{id}.json"));
    match body {
        Some(body) => private::replace(
            &path,
            json!({"id": id, "body": body}).to_string().as_bytes(),
        ),
        None => files::remove_if_present(&path),
    }
}

/// The messages that are owed a result, and whether that is a notice.
pub fn find_owed(workspace: &Workspace) -> Vec<(GatewayId, bool)> {
    let directory = owed_directory(workspace);
    let owed = |name: String| {
        let id = GatewayId::parse(name.strip_suffix(".json")?)?;
        let is_notice = *read(&directory.join(name))?.get("body")? != Skip::NoSend.marker();
        Some((id, is_notice))
    };
    let names = files::names_in(&directory).unwrap_or_default();
    names.into_iter().filter_map(owed).collect()
}

fn owed_directory(workspace: &Workspace) -> PathBuf {
    workspace.state_file("withheld-review-control-results", "")
}
