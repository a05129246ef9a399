//! Trouble that no failure announces, when a person is fetched, and the heartbeat.

mod asks;
pub mod episodes;
mod heartbeat;
mod hooks;
mod inspection;
mod tasks;
mod watch;

pub(crate) use self::asks::OVERDUE_AFTER as ASK_OVERDUE_AFTER;
pub(crate) use self::heartbeat::Heartbeat;
pub use self::hooks::HookStart;
pub(crate) use self::hooks::Hooks;
pub use self::inspection::Inspection;
pub use self::watch::Outlook;
pub(crate) use self::watch::{DiskWork, Watch};
