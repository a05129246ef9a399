//! The two halves of a token: where the gateway is, and the secret.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use secrecy::SecretString;
use url::{Host, Url};

/// Splits `<URL>|<secret>`. Anything that does not start like a URL is a secret as a whole.
pub fn split(token: &str) -> (Option<&str>, &str) {
    if !starts_with_scheme(token) {
        return (None, token);
    }
    let encoded = || {
        token
            .to_ascii_lowercase()
            .find("%7c")
            .map(|at| (&token[..at], &token[at + 3..]))
    };
    match token.split_once('|').or_else(encoded) {
        // Each half may have brackets of its own, as in `<URL>|<secret>`. The outer two are gone by now.
        Some((url, secret)) => match url.trim().strip_suffix('>') {
            Some(url) => (Some(url), secret.trim().trim_start_matches('<')),
            None => (Some(url.trim()), secret.trim()),
        },
        None => (None, token),
    }
}

/// Whether the text starts as an http or https URL does.
pub fn starts_with_scheme(text: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| {
        text.get(..scheme.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    })
}

/// Accepts a secret that can be sent as a bearer. The error quotes nothing of it.
pub fn secret(text: &str) -> Result<SecretString, &'static str> {
    if text.is_empty() {
        Err("has no secret after its URL")
    } else if starts_with_scheme(text) {
        Err("is a URL with no `|` and secret after it")
    } else if text.contains(['\n', '\r']) {
        Err("is wrapped over more than one line")
    } else if text.starts_with(['<', '`']) || text.ends_with('\\') {
        Err("has a bracket, backtick or backslash round its secret")
    } else if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err(
            "holds a space, a curly quote or another character that no token has (a comment needs its own line)",
        )
    } else {
        Ok(text.into())
    }
}

/// The gateway's address, with no user, query, fragment or trailing slash. Safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseUrl(Url);

/// All but the characters that RFC 3986 leaves unreserved.
pub const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

impl BaseUrl {
    /// The error quotes nothing of the text, which may be a misplaced token.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if !starts_with_scheme(text) {
            return Err("must start with http:// or https://");
        }
        // A comment, or a fragment, which is never sent.
        let text = text.split('#').next().unwrap_or(text).trim_end();
        let is_stray = |letter: char| {
            "<>\"`".contains(letter) || !(letter.is_ascii_graphic() || letter.is_alphanumeric())
        };
        let url = Url::parse(text);
        // A host is decoded, so it may gain one.
        let host = url.as_ref().ok().and_then(Url::host_str);
        if text.contains(is_stray) || host.is_some_and(|host| host.contains(is_stray)) {
            return Err("holds a space, a quote or another character that no URL has");
        }
        let mut url = url.map_err(|_| "is not a valid URL")?;
        url.set_username("")
            .and(url.set_password(None))
            .map_err(|()| "has no host")?;
        url.set_query(None);
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    /// The URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Whether the gateway is on this machine.
    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        }
    }

    /// The URL of a route. Each segment stays one segment, whatever it holds.
    pub fn route(&self, segments: &[&str]) -> Url {
        let route: String = segments
            .iter()
            .map(|part| format!("/{}", utf8_percent_encode(part, RESERVED)))
            .collect();
        self.with_path(&format!("{}{route}", self.path()))
    }

    /// Where re-link claims go: beside `/relay`, not under it.
    pub fn reenroll(&self) -> Url {
        let root = self.path().split("/relay").next().unwrap_or_default();
        self.with_path(&format!("{root}/api/connect/reenroll"))
    }

    /// `text` as a URL, if an attachment may be fetched from it with the bearer.
    ///
    /// Any sender can type such a URL, so only the media routes are allowed.
    pub fn media(&self, text: &str) -> Option<Url> {
        let url = Url::parse(text).ok()?;
        let below = url.path().strip_prefix(self.path())?;
        let name = ["/v1/media/", "/media/"]
            .iter()
            .find_map(|route| below.strip_prefix(route))?;
        // A server may decode before it routes, and a proxy before it may have decoded once already.
        let name = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
        let climbs = name
            .split(['/', '\\', ';', '?', '#'])
            .any(|part| part.trim() == "..")
            || ["%2e", "%2f", "%5c", "%25"]
                .iter()
                .any(|code| name.contains(code));
        let anonymous = url.username().is_empty() && url.password().is_none();
        (url.origin() == self.0.origin() && anonymous && !climbs).then_some(url)
    }

    fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    fn with_path(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(path);
        url
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_cut_within_the_path() {
        let claim = |base| BaseUrl::parse(base).unwrap().reenroll().to_string();
        assert_eq!(
            claim("https://relay.example/a/relay/"),
            "https://relay.example/a/api/connect/reenroll"
        );
        assert_eq!(
            claim("https://relay.example"),
            "https://relay.example/api/connect/reenroll"
        );
    }

    #[test]
    fn what_is_printed_has_no_user_or_query() {
        let base = BaseUrl::parse("HTTPS://user:pass@gateway.example/relay//?key=1#x").unwrap();
        assert_eq!(base.to_string(), "https://gateway.example/relay");
        assert_eq!(
            base.route(&["v1", "!a/b:c"]).as_str(),
            "https://gateway.example/relay/v1/%21a%2Fb%3Ac"
        );
    }

    #[test]
    fn media_comes_only_from_the_media_routes() {
        let base = BaseUrl::parse("https://gateway.example/relay").unwrap();
        assert!(
            base.media("https://gateway.example:443/relay/v1/media/a?room=b")
                .is_some()
        );
        for refused in [
            "http://gateway.example/relay/v1/media/a",
            "https://gateway.example:444/relay/v1/media/a",
            "https://user@gateway.example/relay/v1/media/a",
            "https://gateway.example/relay-other/a",
            "https://gateway.example/relay/../admin",
            "https://gateway.example/relay/v1/media/..%2F..%2F..%2Fadmin",
            "https://gateway.example/relay/v1/media/%252e%252e/rooms",
            "https://gateway.example/relay/v1/mediation/a",
            "https://gateway.example/relay/v1/rooms/x/state",
            "https://gateway.example/relay/v1/tasks?wait=0",
            "https://gateway.example/relay//v1/%61gents",
        ] {
            assert_eq!(base.media(refused), None, "{refused}");
        }
    }

    #[test]
    fn what_is_left_of_pasting_is_refused_on_either_side_of_a_secret() {
        assert!(secret("made-up").is_ok());
        for text in ["<made-up", "`made-up", "made-up\\"] {
            assert!(secret(text).unwrap_err().contains("bracket"), "{text}");
        }
    }

    #[test]
    fn a_stray_character_in_an_address_is_refused_and_not_escaped() {
        for stray in [">", "\"", "`", " x", "”", "\u{200b}"] {
            let parsed = BaseUrl::parse(&format!("https://gateway.example/relay{stray}"));
            assert!(parsed.unwrap_err().contains("no URL has"), "{stray:?}");
        }
    }

    #[test]
    fn only_localhost_and_loopback_addresses_are_on_this_machine() {
        for (host, is_local) in [
            ("localhost", true),
            ("127.0.0.1", true),
            ("[::1]", true),
            ("localhost.example", false),
            ("192.0.2.1", false),
            ("[2001:db8::1]", false),
        ] {
            let base = BaseUrl::parse(&format!("http://{host}/relay")).unwrap();
            assert_eq!(base.is_loopback(), is_local, "{host}");
        }
    }

    #[test]
    fn a_host_may_not_hide_a_quote_behind_an_escape() {
        for host in ["a%60b", "a%22b"] {
            assert!(BaseUrl::parse(&format!("https://{host}/relay")).is_err());
        }
        assert!(BaseUrl::parse("https://a%2Db/re%22lay").is_ok());
    }
}
