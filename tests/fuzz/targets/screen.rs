//! Any screen is judged, and no text inside a finished turn makes a dialog or hides one below it.
#![no_main]

use gateway_classifier::supervisor::{CoreStatus, Observation, Rule, Runtime, Supervisor};
use gateway_classifier::tmux::Presence;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    // The runtime indents every row of a message but the first. One that starts `API Error:` is its own.
    let message = text.replace('\n', "\n  ");
    for (runtime, turn) in [
        (
            Runtime::Claude,
            format!("❯ hi\n⏺ So: {message}\n✻ Baked for 9s"),
        ),
        (Runtime::Codex, format!("› hi\n• {message}\n›\n  gpt-5 · ~")),
    ] {
        let mut supervisor = Supervisor::new(1);
        let mut rule = |screen: String| {
            let mut seen = Observation::new(Presence::Present, Some(screen), CoreStatus::default());
            seen.runtime = Some(runtime);
            supervisor.tick(&seen, true, 0.0).explanation.rule
        };
        rule(text.to_string());
        assert_eq!(rule(format!("{text}\n────\n Esc to cancel")), Rule::Dialog);
        assert_ne!(rule(turn), Rule::Dialog);
    }
});
