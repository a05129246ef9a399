//! Every path that the first release exported, and whose item has at most moved or been renamed, still resolves.
//!
//! It is enough that this compiles. Each line has a block of its own, since some names occur twice.
#![expect(unused_imports, reason = "resolving them is the test")]

const _: () = {
    use remote_gateway_bridge::cli::main;
};
const _: () = {
    use remote_gateway_bridge::clock::{Clock, Moment, SystemClock};
};
const _: () = {
    use remote_gateway_bridge::config::{
        ConfigError, Credential, Env, HttpSettings, Identity, LogSettings, MediaSettings, Reading,
        Settings, TokenFile, workspace,
    };
};
const _: () = {
    use remote_gateway_bridge::config::env_file::{EnvFile, unquote};
};
const _: () = {
    use remote_gateway_bridge::config::token::{BaseUrl, secret, split};
};
const _: () = {
    use remote_gateway_bridge::context::{Counter, Counters, DISK_RETRY};
};
const _: () = {
    use remote_gateway_bridge::daemon::{Daemon, Exit, Observer, StartError, report_refusal};
};
const _: () = {
    use remote_gateway_bridge::gateway::{
        Batch, Claim, Failure, Gateway, Outcome, POLL_LIMIT, Reply,
    };
};
const _: () = {
    use remote_gateway_bridge::ids::{GatewayId, Instance, LocalId};
};
const _: () = {
    use remote_gateway_bridge::link::{Action, Call, Event, Haul, Link, Memory, Policy, Report};
};
const _: () = {
    use remote_gateway_bridge::message::attachment::{Attachment, load, not_sent_line};
};
const _: () = {
    use remote_gateway_bridge::message::facts::Facts;
};
const _: () = {
    use remote_gateway_bridge::message::flatten::{flatten, is_line_break, printable};
};
const _: () = {
    use remote_gateway_bridge::message::guard::withhold;
};
const _: () = {
    use remote_gateway_bridge::message::hook::Hook;
};
const _: () = {
    use remote_gateway_bridge::message::markers::{Answer, Skip, Text};
};
const _: () = {
    use remote_gateway_bridge::message::media::{Download, MediaMarker};
};
const _: () = {
    use remote_gateway_bridge::message::redact::{holds_secret, redact};
};
const _: () = {
    use remote_gateway_bridge::message::served::{Served, Unusable};
};
const _: () = {
    use remote_gateway_bridge::message::task_file::{Context, local_time, render};
};
const _: () = {
    use remote_gateway_bridge::message::tier::Tier;
};
const _: () = {
    use remote_gateway_bridge::message::tier_map::TierMap;
};
const _: () = {
    use remote_gateway_bridge::outbound::{
        RESULT_LIMIT, SECOND_RESULT, WITHHELD_RESULT, is_message,
    };
};
const _: () = {
    use remote_gateway_bridge::sandbox::{
        AGENT_ID, Ack, ApprovalError, Command, Counts, Effect, OWNER_ID, OWNER_ROOM, Options,
        Outcome, Overview, Poll, Posted, Received, Rejection, Remote, Sandbox, Serve, TaskRecord,
        Traffic, TurnedAway, Upload, default_dir, task,
    };
};
const _: () = {
    use remote_gateway_bridge::witness::{
        Check, Credential, Fate, Interruption, Live, Outcome, Plan, Progress, Reading, Report,
        Step, Task, run,
    };
};
const _: () = {
    use remote_gateway_bridge::workspace::Workspace;
};
const _: () = {
    use remote_gateway_bridge::workspace::files::{
        SETTINGS_LIMIT, age, at, create, if_present, in_directory_of, make_directory,
        move_if_present, move_new, names_in, open_regular, read_if_present, read_json, read_text,
        read_within, remove_abandoned, replace, replace_durably, replace_json, stage, sync,
        under_free_name,
    };
};
const _: () = {
    use remote_gateway_bridge::workspace::flight::recorded;
};
const _: () = {
    use remote_gateway_bridge::workspace::history::{Change, KEPT, extend, gap_before, read};
};
const _: () = {
    use remote_gateway_bridge::workspace::lease::{
        Holder, Lease, RENEW_EVERY, holder, living_holder,
    };
};
const _: () = {
    use remote_gateway_bridge::workspace::locks::{
        CredentialLock, LockError, Poller, StatusLock, credential_holder,
    };
};
const _: () = {
    use remote_gateway_bridge::workspace::names::{STAGED, archived_result_ids, live_task_ids};
};
const _: () = {
    use remote_gateway_bridge::workspace::process::{host, is_running, start_mark};
};
const _: () = {
    use remote_gateway_bridge::workspace::status_file::{recall, write};
};
const _: () = {
    use remote_gateway_bridge::workspace::undelivered::{
        clear_resend, reason_file, requested_resends, resend_requests, set_aside,
    };
};
const _: () = {
    use remote_gateway_bridge::workspace::watch::{Activity, Cue, Watcher};
};
