//! No entry of a poll reply costs its neighbours, leaves the queue's directory or forges a header.
#![no_main]

use gateway_bridge_core::text::task_file::{Context, render};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::text::trust::Trust;
use gateway_bridge_core::wire::ids::Instance;
use gateway_bridge_core::wire::poll;

const OTHER_BREAKS: [char; 9] = [
    '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}',
];

libfuzzer_sys::fuzz_target!(|entry: &[u8]| {
    let body = [
        br#"{"tasks": [{"id": "first"}, "#,
        entry,
        br#", {"id": "last"}]}"#,
    ]
    .concat();
    let batch = poll::read_whole(body);
    if serde_json::from_slice::<serde_json::Value>(entry).is_ok() {
        let batch = batch.as_ref().expect("the reply is JSON");
        assert_eq!(batch.tasks.len() + batch.unusable.len() + batch.skipped, 3);
        assert_eq!(
            [&batch.tasks[0], &batch.tasks[batch.tasks.len() - 1]].map(|task| task.id.as_str()),
            ["first", "last"]
        );
    }
    for task in batch
        .iter()
        .flat_map(|batch| &batch.tasks)
        .filter(|task| task.raw().len() > 15)
    {
        let id = &Instance::default().local_id(&task.id);
        assert!(!id.as_str().starts_with('.') && !id.as_str().contains(['/', '\0']));
        let results_dir = "results".as_ref();
        let context = Context {
            id,
            agent_id: None,
            local_time: "now",
            provider: "p",
            cap: Tier::Team,
            results_dir,
        };
        let file = render(task, &context, &Default::default());
        assert!(
            file.starts_with(&format!("id: {id}\n"))
                && file.ends_with('\n')
                && !file.contains(OTHER_BREAKS)
        );
        let mut keys: Vec<_> = file
            .lines()
            .filter_map(|line| Some(line.split_once(": ")?.0))
            .collect();
        assert_eq!(keys.iter().filter(|key| **key == "access_tier").count(), 1);
        keys.truncate(keys.iter().position(|key| *key == "access_tier").unwrap());
        assert!(
            keys.iter()
                .enumerate()
                .all(|(at, key)| !keys[..at].contains(key))
        );
        let fences = |start| file.lines().filter(|line| line.starts_with(start)).count();
        assert_eq!(fences("===SUTANDO"), fences("===END"));
        assert_eq!(
            fences("==="),
            2 + 2 * usize::from(file.contains("\nowner_mentioned: true\n"))
        );
        assert!(Trust::read(&file).tier <= Tier::Team);
    }
});
