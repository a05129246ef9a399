//! Markers only ever take text away, never contradict each other, and mean the same with CRLF.
#![no_main]

use gateway_bridge_core::text::markers::Answer;

libfuzzer_sys::fuzz_target!(|result: &str| {
    let answer = Answer::parse(result);
    let result = &*gateway_bridge_core::text::escapes::strip(result);
    match &answer {
        Answer::Skip(skip) => assert_eq!(Answer::parse(&skip.marker()), answer),
        Answer::Text(text) => {
            let mut written = result.chars();
            assert!(
                text.body
                    .chars()
                    .all(|kept| written.any(|next| next == kept))
            );
            assert!(
                text.body == text.body.trim() && !(text.body.is_empty() && text.files.is_empty())
            );
            assert!(text.redirect.is_none() || !(text.dm_only || text.new_thread));
            assert!(
                text.files
                    .iter()
                    .chain(&text.redirect)
                    .all(|name| result.contains(name) && !name.contains('\n'))
            );
            assert!(
                result.contains('[') || text.body == result.trim_start_matches('\u{feff}').trim()
            );
        }
    }
    if !result.contains('\r') {
        let mut from_windows = Answer::parse(&result.replace('\n', "\r\n"));
        if let Answer::Text(text) = &mut from_windows {
            text.body = text.body.replace("\r\n", "\n");
        }
        assert_eq!(from_windows, answer);
    }
});
