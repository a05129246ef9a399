//! When a file has been tried often enough. Only failures on a link that works count against it.

use crate::wire::failure::Failure;

const MOST_TRIES: u32 = 6;

/// How the link has fared.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkRecord {
    outages: u64,
    polls: u64,
}

impl LinkRecord {
    pub fn note_poll(&mut self) {
        self.polls += 1;
    }

    pub fn note_outage(&mut self) {
        self.outages += 1;
    }
}

/// The tries that one upload or download has used.
#[derive(Debug, Default)]
pub struct Tries {
    used: u32,
    /// As it was at the first of them.
    link: LinkRecord,
}

impl Tries {
    /// Counts a try that failed, on this machine if `failure` is `None`. True if the file is to be given up.
    pub fn spend(&mut self, failure: Option<&Failure>, link: LinkRecord) -> bool {
        if self.used == 0 || self.link.outages != link.outages {
            *self = Self { used: 0, link };
        }
        let cost = match failure {
            // A failure to connect cannot be one file's fault.
            Some(
                Failure::Dns(_)
                | Failure::Connect(_)
                | Failure::Tls(_)
                | Failure::Certificate(..)
                | Failure::Tunnel(_),
            ) => return false,
            // A timeout takes a minute, so it counts double.
            Some(Failure::Timeout) => 2,
            _ => 1,
        };
        self.used = self.used.saturating_add(cost);
        // A poll that is being held says nothing of an outage that began after it.
        self.used >= MOST_TRIES && link.polls > self.link.polls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many tries there are, up to 100, if this happens to the link before each.
    fn tries(failure: Failure, mut before: impl FnMut(u32, &mut LinkRecord)) -> Option<u32> {
        let (mut tries, mut link) = (Tries::default(), LinkRecord::default());
        (1..=100).find(|number| {
            before(*number, &mut link);
            tries.spend(Some(&failure), link)
        })
    }

    #[test]
    fn only_failures_on_a_link_that_is_seen_to_work_use_up_the_tries() {
        let reset = || Failure::Network(String::new());
        let polling = |_, link: &mut LinkRecord| link.note_poll();
        assert_eq!(tries(reset(), polling), Some(6));
        assert_eq!(tries(Failure::Timeout, polling), Some(3));
        assert_eq!(tries(Failure::Connect(String::new()), polling), None);
        assert_eq!(tries(reset(), |_, _| {}), None);
        let outage_before_fifth = |number, link: &mut LinkRecord| match number {
            5 => link.note_outage(),
            _ => link.note_poll(),
        };
        assert_eq!(tries(reset(), outage_before_fifth), Some(10));
    }
}
