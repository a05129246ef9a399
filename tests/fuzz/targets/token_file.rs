//! A token is part of one line of its file, and the way that the file was saved does not change it.
#![no_main]

use remote_gateway_bridge::config::env_file::EnvFile;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let file = EnvFile::parse(text);
    for value in [file.token(), file.url()].into_iter().flatten() {
        assert!(
            !value.is_empty()
                && text.contains(value)
                && !value.contains(['\r', '\n'])
                && value == value.trim()
        );
    }
    for saved in [
        text.replace('\n', "\r\n"),
        text.replace('\n', " \t\n\n  "),
        format!("# a=b\n{text}\n# c\n"),
    ] {
        let again = EnvFile::parse(&saved);
        assert_eq!((again.token(), again.url()), (file.token(), file.url()));
    }
});
