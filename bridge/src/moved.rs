//! The paths under which earlier releases exported what has since moved or been renamed.

pub use gateway_bridge_proof::{sandbox, witness};

/// The names of tasks and instances.
pub mod ids {
    pub use gateway_bridge_core::wire::ids::{GatewayId, Instance, LocalId};
}

/// Counts for metrics.
pub mod context {
    pub use gateway_bridge_core::bridge::DISK_RETRY;

    pub use crate::daemon::{Counter, Counters};
}

/// Limits and names of what goes out.
pub mod outbound {
    pub use gateway_bridge_core::disk::RESULT_LIMIT;
    pub use gateway_bridge_core::tasks::{SECOND_RESULT, WITHHELD_RESULT};
    pub use gateway_bridge_core::text::proactive::is_message;
}

/// The steps that turn a served task into a task file, and a result file into a reply.
pub mod message {
    pub use gateway_bridge_core::text::{flatten, guard, markers, media, redact, tier};
    pub use gateway_bridge_core::wire::served;

    /// Which files a result may attach.
    pub mod attachment {
        pub use gateway_bridge_core::text::not_sent_line;

        pub use crate::workspace::attachment::{Attachment, load};
    }

    /// Headers read back from a task file.
    pub mod facts {
        pub use gateway_bridge_core::text::trust::Trust as Facts;
    }

    /// The owner's cap on each sender.
    pub mod tier_map {
        use std::path::PathBuf;

        use gateway_bridge_core::text::tier::Tier;
        use gateway_bridge_core::text::tier_map::Caps;

        use crate::workspace::tier_file::TierFile;

        /// The map's file, and what was last read from it.
        pub struct TierMap(TierFile, Caps);

        impl TierMap {
            /// Reads the map and its copy. Blocks.
            pub fn new(access_json: Option<PathBuf>, backup: PathBuf, default_cap: Tier) -> Self {
                let file = TierFile::with_backup(access_json, backup, default_cap);
                let caps = file.look();
                Self(file, caps)
            }

            /// Reads the map again. Blocks.
            pub fn refresh(&mut self) {
                self.1 = self.0.refresh();
            }

            /// The highest tier that this sender's tasks may have.
            pub fn cap(&self, user_id: Option<&str>) -> Tier {
                self.1.cap(user_id)
            }
        }
    }

    /// The wake hook.
    pub mod hook {
        pub use crate::config::Hook;
    }

    /// The text of a task file.
    pub mod task_file {
        pub use gateway_bridge_core::text::task_file::{Context, render};

        pub use crate::clock::local_time;
    }
}

/// The connection, on tokio's clock.
pub mod link {
    use gateway_bridge_core::link as inner;
    pub use gateway_bridge_core::link::{
        Action, Call, Event, Memory, Policy, PollYield as Haul, Report,
    };
    use tokio::time::Instant;

    use crate::clock::{Moment, Timeline};

    /// The connection to the gateway. Each method is that of [`inner::Link`].
    #[derive(Debug)]
    pub struct Link(inner::Link, Timeline);

    #[expect(missing_docs, reason = "the type names the methods that these call")]
    impl Link {
        pub fn new(policy: Policy, memory: Memory, now: Moment) -> Self {
            let timeline = Timeline::starting(now);
            Self(
                inner::Link::new(policy, memory, timeline.moment(now)),
                timeline,
            )
        }

        pub fn handle(&mut self, event: Event, now: Moment) {
            self.0.handle(event, self.1.moment(now));
        }

        pub fn next_action(&mut self, now: Instant) -> Option<Action> {
            self.0.next_action(self.1.instant(now))
        }

        pub fn next_deadline(&self) -> Instant {
            self.1.deadline(self.0.next_deadline())
        }

        pub fn awaits(&self, call: Call) -> bool {
            self.0.awaits(call)
        }

        pub fn is_in_auth_wait(&self) -> bool {
            self.0.is_in_auth_wait()
        }

        pub fn report(&self) -> Report {
            self.0.report()
        }
    }
}
