//! Tells a failure of one turn from an agent that cannot work for anyone. No I/O.

use agent_client_protocol_schema::v1::{Error, ErrorCode};
use gateway_bridge_core::turns::driver::Inability;

const QUOTA_EXCEEDED: ErrorCode = ErrorCode::Other(-32003);
/// For failures that come with no code. They are never looked for in an answer.
const PHRASES: [(Inability, &[&str]); 2] = [
    (
        Inability::Limited,
        &[
            "usage limit",
            "hit your limit",
            "limit reached",
            "quota",
            "credit balance",
            "out of credits",
        ],
    ),
    (
        Inability::Overloaded,
        &[
            "status: 429",
            "rate limit",
            "overloaded",
            "at capacity",
            "high demand",
            "stream disconnected",
        ],
    ),
];

pub fn of_error(error: &Error) -> Option<Inability> {
    let kind = error
        .data
        .as_ref()
        .and_then(|data| data["errorKind"].as_str());
    match (error.code, kind.unwrap_or_default()) {
        (ErrorCode::AuthRequired, _)
        | (_, "authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error") => {
            Some(Inability::SignedOut)
        }
        (QUOTA_EXCEEDED, _) | (_, "billing_error" | "account_on_hold") => Some(Inability::Limited),
        // Claude gives this kind both to a burst of requests and to a plan's limit.
        (_, "rate_limit") => of_words(&error.message).or(Some(Inability::Overloaded)),
        (_, "overloaded" | "server_error") => Some(Inability::Overloaded),
        // Gemini passes its model's HTTP status on as the code.
        (ErrorCode::Other(status @ 400..600), _) => of_status(Some(status.unsigned_abs().into())),
        _ => None,
    }
}

/// A request with no status never reached the model.
pub fn of_status(status: Option<u64>) -> Option<Inability> {
    match status {
        Some(401) => Some(Inability::SignedOut),
        Some(402) => Some(Inability::Limited),
        None | Some(408 | 429 | 500..) => Some(Inability::Overloaded),
        Some(_) => None,
    }
}

pub fn of_words(words: &str) -> Option<Inability> {
    // "Rate limit reached" is a burst, and no spent quota.
    let words = words
        .to_lowercase()
        .replace("rate limit reached", "rate limit");
    let fits = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let status = words
        .split_once("unexpected status ")
        .and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    let by_phrase = PHRASES
        .into_iter()
        .find_map(|(why, phrases)| fits(phrases).then_some(why));
    by_phrase.or_else(|| of_status(Some(status?)))
}

/// The agent's own words in an error. `said` is what it last said in the turn, which is often the fuller reason.
pub fn words(error: &Error, said: &str) -> String {
    let message = error.message.trim_start_matches("Internal error: ");
    let data = error.data.as_ref();
    let details = data.and_then(|data| {
        data["details"]
            .as_str()
            .or(data["message"].as_str())
            .or(data.as_str())
    });
    match (details, said.trim()) {
        (Some(details), _) if !message.contains(details) => format!("{message}: {details}"),
        (_, said) if error.code == ErrorCode::AuthRequired && !said.is_empty() => {
            format!("{said}\n{message}")
        }
        _ => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use Inability::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_judged_by_its_codes() {
        for (code, kind, message, wanted) in [
            (-32000, "", "Authentication required", Some(SignedOut)),
            (-32003, "rate_limit", "", Some(Limited)),
            (-32603, "billing_error", "", Some(Limited)),
            (
                -32603,
                "rate_limit",
                "You've hit your limit · resets 3pm",
                Some(Limited),
            ),
            (
                -32603,
                "rate_limit",
                "Request rejected (429)",
                Some(Overloaded),
            ),
            (-32603, "server_error", "API Error: 529", Some(Overloaded)),
            (429, "", "", Some(Overloaded)),
            (400, "", "", None),
            (-32603, "invalid_request", "Prompt is too long", None),
            (-32603, "", "cannot open quota.txt", None),
        ] {
            let error = Error::new(code, message).data(json!({"errorKind": kind}));
            assert_eq!(of_error(&error), wanted, "{error:?}");
        }
    }

    #[test]
    fn a_failure_with_no_code_is_judged_by_its_words() {
        for (words, wanted) in [
            (
                "You've hit your usage limit. Try again at 3:00 PM.",
                Some(Limited),
            ),
            (
                "exceeded retry limit, last status: 429 Too Many Requests",
                Some(Overloaded),
            ),
            ("Rate limit reached for gpt", Some(Overloaded)),
            (
                "unexpected status 503 Service Unavailable",
                Some(Overloaded),
            ),
            ("unexpected status 404 Not Found", None),
            ("Codex ran out of room in the model's context window.", None),
        ] {
            assert_eq!(of_words(words), wanted, "{words}");
        }
    }
}
