//! No status file reads alive without a fresh date and a poll behind it.
#![no_main]

use gateway_classifier::gateway::{Record, Verdict, Writer, classify, classify_with_writer};

const NOW: f64 = 1000.0;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Some(record) = Record::parse(json) else {
        return;
    };
    assert_eq!(
        classify_with_writer(&record, Writer::Dead, NOW).verdict,
        Verdict::Down
    );
    if classify(&record, NOW).verdict == Verdict::Alive {
        let (ts, last_ok) = (record.ts.unwrap(), record.last_ok_ts.unwrap());
        assert!((NOW - 90.0..=NOW + 5.0).contains(&ts) && last_ok <= NOW + 5.0);
        assert!(
            record.connected.unwrap() || (record.backoff_s.unwrap() > 0.0 && NOW - last_ok <= 90.0)
        );
        assert_eq!(classify(&record, NOW + 96.0).verdict, Verdict::Unknown);
    }
});
