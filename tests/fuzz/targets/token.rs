//! A token's URL is safe to print, and the bearer goes nowhere but below it. The second line is a media URL.
#![no_main]

use gateway_bridge_core::wire::token::{self, BaseUrl};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (whole, other) = text.split_once('\n').unwrap_or((text, ""));
    let (url, secret) = token::split(whole);
    assert!(whole.trim_end().ends_with(secret.trim_end()));
    if token::secret(secret).is_ok() {
        assert!(!secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic()));
    }
    let Some(base) = url.and_then(|url| BaseUrl::parse(url).ok()) else {
        return;
    };
    let (url, printed) = (base.url(), base.to_string());
    assert!(
        url.username().is_empty()
            && url.password().is_none()
            && !printed.contains(['?', '#', '\n', ' '])
    );
    assert_eq!(BaseUrl::parse(&printed).as_ref(), Ok(&base));
    assert_eq!(
        base.route(&["v1", "tasks"]).as_str(),
        format!("{printed}/v1/tasks")
    );
    assert_eq!(base.reenroll().origin(), url.origin());
    for candidate in [other.to_owned(), format!("{printed}{other}")] {
        if let Some(media) = base.media(&candidate) {
            assert!(media.origin() == url.origin() && media.as_str().starts_with(&printed));
            assert_ne!(media.path(), base.route(&["v1", "tasks"]).path());
        }
    }
});
