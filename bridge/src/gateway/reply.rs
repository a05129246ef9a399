//! What a reply means. Nothing here touches the network.

use std::time::Duration;

use hyper::header::{HeaderMap, RETRY_AFTER};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Failure;
use gateway_bridge_core::wire::json;
use gateway_bridge_core::wire::reply::ResultReply;

/// A whole reply.
pub struct Reply {
    /// Its status.
    pub status: u16,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body. That of an error is cut short.
    pub body: Vec<u8>,
}

impl Reply {
    /// What is wrong with its status, if anything.
    pub fn failure(&self, unix_now: f64) -> Option<Failure> {
        match self.status {
            200..300 => None,
            407 => Some(Failure::Intermediary(407)),
            // Whoever sends these, they mean the same: sign in, wait, or send less.
            400..500
                if ![401, 408, 413, 425, 429].contains(&self.status)
                    && self.is_from_intermediary() =>
            {
                Some(Failure::Intermediary(self.status))
            }
            401 | 403 => Some(Failure::Rejected(self.status)),
            status => Some(Failure::Http {
                status,
                retry_after: self.retry_after(unix_now),
            }),
        }
    }

    /// The body as a JSON object. An empty one counts as `{}`.
    pub fn json(&self) -> Result<Value, Failure> {
        let text = encoding_rs::UTF_8.decode(&self.body).0;
        let text = if text.trim().is_empty() { "{}" } else { &text };
        json::parse(text)
            .filter(Value::is_object)
            .ok_or(Failure::BadReply)
    }

    /// When it was sent, in Unix seconds.
    pub(super) fn date(&self) -> Option<i64> {
        parse_date(self.header("date")?)
    }

    /// Whether it is a 404 that has these words, in any case. The gateway has no code for a lease that is gone.
    pub(super) fn is_404_with(&self, words: &str) -> bool {
        let body = String::from_utf8_lossy(&self.body).to_lowercase();
        self.status == 404 && body.contains(words)
    }

    /// What it means for a result, if it is a 409 with a code that the bridge knows.
    pub(super) fn conflict(&self) -> Option<ResultReply> {
        let body = (self.status == 409).then(|| self.json().ok())??;
        ["error_code", "error"]
            .iter()
            .find_map(|key| ResultReply::to_conflict(body[key].as_str()?))
    }

    /// Whether it comes from something on the way that did not pass the request on.
    pub(super) fn shows_gateway_was_not_reached(&self) -> bool {
        match self.status {
            // A portal's or a filter's page. The gateway speaks JSON.
            200..=299 => self.body.trim_ascii_start().starts_with(b"<"),
            // 303 is left out, since it is how a server says that it has acted.
            301 | 302 | 307 | 308 | 511 => true,
            // Cloudflare could not connect to the gateway, or not securely.
            521 | 523 | 525 | 526 => true,
            _ => false,
        }
    }

    /// Whether a 2xx body says no after all.
    pub(super) fn declines(body: &Value) -> bool {
        let is_set = |value: &Value| match value {
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(keys) => !keys.is_empty(),
        };
        body["ok"] == false || is_set(&body["error"]) || is_set(&body["errcode"])
    }

    /// A short name in the body that is safe for a log or the status file: no part of `token`, nor holding `secret`.
    pub(super) fn name(&self, key: &str, token: &str, secret: &str) -> Option<String> {
        let body = self.json().ok()?;
        let name = body[key].as_str()?;
        let well_formed = name.len() <= 64
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        (well_formed && !token.contains(name) && !name.contains(secret)).then(|| name.to_owned())
    }

    /// The gateway speaks JSON and sits behind a CDN, so a CDN's headers alone prove nothing.
    fn is_from_intermediary(&self) -> bool {
        const MARKS: [&str; 6] = [
            "cf-ray",
            "via",
            "x-amz-cf-id",
            "x-azure-ref",
            "x-squid-error",
            "x-sucuri-id",
        ];
        const SERVERS: [&str; 6] = [
            "akamai",
            "awselb",
            "cloudflare",
            "cloudfront",
            "squid",
            "zscaler",
        ];
        if self.headers.contains_key("cf-mitigated") {
            return true;
        }
        let body = String::from_utf8_lossy(&self.body).trim().to_lowercase();
        if body.is_empty() || serde_json::from_str::<IgnoredAny>(&body).is_ok() {
            return false;
        }
        let header = |name| self.header(name).unwrap_or_default().to_lowercase();
        body.starts_with('<')
            || body.starts_with("error code: ")
            || header("content-type").contains("html")
            || MARKS.iter().any(|name| self.headers.contains_key(*name))
            || SERVERS.iter().any(|name| header("server").contains(name))
    }

    fn retry_after(&self, unix_now: f64) -> Option<Duration> {
        let value = self.header(RETRY_AFTER.as_str())?.trim();
        let seconds = value
            .parse::<f64>()
            .ok()
            .or_else(|| Some(parse_date(value)? as f64 - unix_now))?;
        Duration::try_from_secs_f64(seconds.ceil()).ok()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// An HTTP date, in Unix seconds.
fn parse_date(text: &str) -> Option<i64> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    Some(parser.parse_timestamp(text).ok()?.as_second())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Reply {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        Reply {
            status,
            headers,
            body: body.into(),
        }
    }

    #[test]
    fn a_403_is_the_gateways_unless_an_intermediary_shows() {
        let cdn = [("server", "cloudflare"), ("cf-ray", "1")];
        for own in [
            reply(403, &[], ""),
            reply(403, &[], "Forbidden"),
            reply(403, &cdn, r#"{"error":"revoked"}"#),
        ] {
            assert_eq!(own.failure(0.0), Some(Failure::Rejected(403)));
        }
        for foreign in [
            reply(403, &[], "<!DOCTYPE html>"),
            reply(403, &[], "error code: 1010"),
            reply(403, &cdn, "blocked"),
            reply(403, &[("cf-mitigated", "challenge")], ""),
        ] {
            assert_eq!(foreign.failure(0.0), Some(Failure::Intermediary(403)));
        }
        assert_eq!(
            reply(401, &cdn, "<html>").failure(0.0),
            Some(Failure::Rejected(401))
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let asked = |value| {
            reply(429, &[("retry-after", value)], "")
                .failure(1_800_000_000.0)?
                .retry_after()
        };
        assert_eq!(asked("7"), Some(Duration::from_secs(7)));
        assert_eq!(
            asked("Fri, 15 Jan 2027 08:00:20 GMT"),
            Some(Duration::from_secs(20))
        );
        assert_eq!([asked("-1"), asked("soon"), asked("NaN")], [None; 3]);
    }

    #[test]
    fn a_name_that_could_leak_the_token_or_forge_a_line_is_dropped() {
        let name = |value: &str| {
            let body = serde_json::json!({"error": value}).to_string();
            reply(409, &[], &body).name("error", "https://gateway.example|made-up", "made-up")
        };
        assert_eq!(name("not_revoked").as_deref(), Some("not_revoked"));
        assert_eq!(
            [name("made"), name("bad-made-up"), name("a\nb"), name("")],
            [None, None, None, None]
        );
    }
}
