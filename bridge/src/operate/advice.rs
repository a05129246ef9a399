//! What to do about each kind of trouble. `status` and `doctor` both take their words from here.

use gateway_classifier::gateway::Reason;
use gateway_status::cause_detail;

/// `doctor` gives this advice too, so none that it gives is to run it.
const REPORT: &str = "report it, with what `remote-gateway-bridge bugreport` prints";

pub const NEW_TOKEN: &str = "Get a new token from the gateway. Give it to `setup` or put it in the token file, as you did \
                             the old one: a running bridge finds it within a second. If the old one is in the \
                             environment, restart with the new one.";
pub const FREE_SPACE: &str = "Free some space on that disk, or make the directory writable.";
pub const CHECK_PROXY: &str = "Check the address, user and password in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or name the gateway in NO_PROXY. With none set, a Mac uses the proxy in its network settings.";

/// What a status record adds to its reason.
pub struct Particulars<'a> {
    pub cause: Option<&'a str>,
    pub cause_detail: Option<&'a str>,
    pub approval_code: Option<&'a str>,
}

/// The next step for a bridge that was judged so. `None` if all is well.
pub fn for_reason(reason: Reason, particulars: &Particulars) -> Option<String> {
    let Particulars {
        cause,
        cause_detail,
        approval_code,
    } = *particulars;
    let mend = || for_failure(cause.unwrap_or_default(), cause_detail);
    Some(match (reason, approval_code) {
        (Reason::Serving, _) => return None,
        (Reason::Reconnecting | Reason::Outage, _) => {
            format!(
                "{} The bridge retries by itself, but a new URL or setting needs a restart.",
                mend()
            )
        }
        (Reason::Starting, _) => "Wait for the first poll to finish.".to_owned(),
        (Reason::RelinkPending, Some(code)) => format!(
            "As the agent's owner, send `relink approve {code}` to the gateway's concierge, or give a new token to \
             `setup` or the token file. A restart will not help."
        ),
        (Reason::AuthRejected | Reason::RelinkPending, _) => NEW_TOKEN.to_owned(),
        (Reason::Misconfigured, _) => {
            "Mend what the cause names, then start the bridge again.".to_owned()
        }
        (Reason::Storage, _) => format!("{FREE_SPACE} The bridge then resumes by itself."),
        (Reason::Stalled, _) => format!("Restart the bridge. If it stalls again, {REPORT}."),
        (Reason::Frozen, _) => "The bridge is suspended or stuck, and cannot act on a plain `kill`. End it with `kill -KILL`, then start it again.".to_owned(),
        (Reason::Stopped, _) => "Start the bridge again.".to_owned(),
        (Reason::WriterDead, _) => "The bridge was killed or crashed. Start it again.".to_owned(),
        // Only `status` says this: to `doctor`, a bridge that never ran is no fault.
        (Reason::Missing, _) => "No bridge has run here. Start one, or give --agent or AGENT_CONNECT_STATE_DIR as the \
             running one has it. If it exits at once, run `remote-gateway-bridge doctor` with the bridge's settings."
            .to_owned(),
        (Reason::Stale, _) => "The bridge has stopped reporting: it has ended or is frozen, the machine slept, or the \
             clock was set. Look again in a minute, and restart it if nothing has changed."
            .to_owned(),
        _ => "The status file cannot be read. Check its permissions and the disk.".to_owned(),
    })
}

/// How to mend a failed request, given its fixed codes.
pub fn for_failure(cause: &str, detail: Option<&str>) -> String {
    const URL: &str = "the gateway's URL (REMOTE_TASK_URL, or the token's part before `|`)";
    let (kind, status) = cause
        .rsplit_once('_')
        .map_or((cause, None), |(kind, end)| (kind, end.parse::<u16>().ok()));
    match (cause, kind, status) {
        (_, "auth", _) => NEW_TOKEN.to_owned(),
        ("dns", ..) => format!("Check the host name in {URL}, and that this machine is online."),
        ("connect", ..) if detail == Some(cause_detail::PROXY_TUNNEL) => CHECK_PROXY.to_owned(),
        ("connect", ..) => format!("Check the host and port in {URL}, and that no firewall or proxy is in the way."),
        ("tls", ..) if detail == Some(cause_detail::CERTIFICATE_DATES) => {
            "Set this machine's clock. If it is right, the gateway's operator must renew the certificate.".to_owned()
        }
        ("tls", ..) if detail == Some(cause_detail::CERTIFICATE_NAME) => {
            format!("The certificate is for another name. Check the host name in {URL}.")
        }
        // macOS gives no code for a certificate's dates.
        ("tls", ..) if detail == Some(cause_detail::CERTIFICATE_UNTRUSTED) => "The certificate is not trusted. If \
             your network or gateway has its own CA, set SSL_CERT_FILE to that CA's PEM file, or to the gateway's \
             certificate if it is self-signed. If it is said to have expired, check this machine's date."
            .to_owned(),
        ("tls", ..) if detail == Some(cause_detail::HANDSHAKE) => {
            format!("That port may not speak HTTPS. Check the scheme and port in {URL}.")
        }
        ("timeout" | "network", ..) => format!("Check this machine's network, and the scheme and port in {URL}."),
        ("bad_reply", ..) => {
            format!("Something else answers there. Check {URL}, and sign in to the network if it has a portal.")
        }
        ("too_large", ..) => "Tell the gateway's operator that its replies are past the limit.".to_owned(),
        (_, "intermediary", Some(407)) => CHECK_PROXY.to_owned(),
        (_, "intermediary", Some(403)) => "A CDN or firewall blocks the bridge, and the token may be fine. Ask its \
             operator to let the bridge through, or set REMOTE_BRIDGE_USER_AGENT to a name that it admits."
            .to_owned(),
        (_, "http", Some(408 | 429 | 500..)) => {
            "The gateway is down or busy: tell its operator if it lasts.".to_owned()
        }
        (_, "http" | "intermediary", Some(_)) => {
            format!("There is no gateway at that address. Check the scheme and path in {URL}.")
        }
        _ => format!("Read the bridge's log for the cause. If it lasts, {REPORT}."),
    }
}
