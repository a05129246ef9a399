//! The daemon's driver: it does what the real core asks, after the delays that real work takes.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::bridge::{Action, Bridge, Event};
use gateway_bridge_core::context::Settings;
use gateway_bridge_core::disk::{self, Activity};
use gateway_bridge_core::health::HookStart;
use gateway_bridge_core::link::{self, Call, Memory, Policy};
use gateway_bridge_core::time::Instant;
use gateway_bridge_core::wire::ids::Instance;
use gateway_bridge_core::wire::token::BaseUrl;
use gateway_status::Status;

use crate::gateway::URL;
use crate::world::World;

const GRACE: Duration = Duration::from_secs(1);

pub struct Process {
    pub bridge: Option<Bridge>,
    /// Goes up at each start and each end, so that nothing reaches a later process that was meant for an earlier.
    pub life: u32,
    pub deadline: Option<Duration>,
    /// The last record written.
    pub status: Option<Status>,
    pub is_stopping: bool,
    pub is_putting_away: bool,
    pub can_watch: bool,
    /// Whether the system says who has a file open, as Linux does.
    pub sees_writers: bool,
    pub has_hook: bool,
    is_watching: bool,
    /// The results that were written before a watch had begun.
    pub unwatched: BTreeSet<String>,
    max_requests: usize,
}

impl Process {
    pub fn new(random: &mut Rng) -> Self {
        Self {
            bridge: None,
            life: 0,
            deadline: None,
            status: None,
            is_stopping: false,
            is_putting_away: false,
            can_watch: random.u8(..5) > 0,
            sees_writers: random.u8(..4) > 0,
            has_hook: random.bool(),
            is_watching: false,
            unwatched: BTreeSet::new(),
            max_requests: [2, 4, 32, 32][random.usize(..4)],
        }
    }
}

impl World {
    pub fn start_bridge(&mut self) {
        if self.process.bridge.is_some() {
            return;
        }
        self.trace(|| "== the bridge starts".to_owned());
        self.process.life += 1;
        let settings = Settings {
            link: Policy {
                poll_wait: Duration::from_secs(25),
                stall_limit: Some(Duration::from_secs(600)),
                exit_when_stalled: false,
                probe_every: None,
                relink_retry: None,
                has_token_file: false,
            },
            url: BaseUrl::parse(URL).expect("a URL"),
            instance: Instance::default(),
            results_dir: "/results".into(),
            provider: "remote".to_owned(),
            media_marker: "remote-media".to_owned(),
            max_requests: self.process.max_requests,
            ack_cooldown: Duration::from_secs(300),
            scan_every: None,
            has_hook: self.process.has_hook,
            worker: self.turns.worker.clone(),
            has_notify: true,
            has_health_command: self.health.has_command,
            prune_after: None,
            overdue_after: Some(Duration::from_secs(3600)),
            least_free_bytes: 0,
            approver: None,
            pid: self.process.life,
        };
        let memory = self.process.status.as_ref().map(|last| Memory {
            last_ok_ts: last.last_ok_ts,
            rejected_status: last.rejected_status,
        });
        self.process.bridge = Some(Bridge::new(
            settings,
            memory.unwrap_or_default(),
            self.moment(),
        ));
        self.note_start();
        self.act();
    }

    /// Ends the process at once, and starts another a little later.
    pub fn end_bridge(&mut self) {
        self.trace(|| "== the bridge has ended".to_owned());
        let process = &mut self.process;
        (
            process.bridge,
            process.deadline,
            process.is_stopping,
            process.is_watching,
        ) = (None, None, false, false);
        process.life += 1;
        self.room_checks.is_watched = false;
        self.hang_up();
        self.end_turns();
        let longest = if self.one_in(8) { 100_000 } else { 3_000 };
        let delay = self.between(1, longest);
        self.after(delay, Self::start_bridge);
    }

    pub fn stop_bridge(&mut self) {
        if self.process.bridge.is_some() && self.turns.are_on() {
            self.want_stop();
        } else if self.process.bridge.is_some() && !self.process.is_stopping {
            self.process.is_stopping = true;
            self.tell(Event::Stop);
            self.while_alive(GRACE, Self::interrupt_requests);
        }
    }

    pub fn tick(&mut self) {
        self.tell(Event::Tick);
    }

    /// Reports a change in the results directory, as a watch does.
    pub fn notify(&mut self, name: &str, activity: Activity) {
        let (name, activity) = (
            name.to_owned(),
            if self.process.sees_writers || activity == Activity::Renamed {
                activity
            } else {
                Activity::Present
            },
        );
        if self.process.is_watching {
            let event = if self.faults.are_on && self.one_in(20) {
                Event::EventsLost
            } else {
                Event::FileSeen(name, activity)
            };
            self.while_alive(Duration::from_micros(100), |world| world.tell(event));
        } else if self.process.can_watch {
            self.process.unwatched.insert(name);
        }
    }

    /// Schedules something that happens only if this process still runs then.
    pub fn while_alive(&mut self, delay: Duration, deed: impl FnOnce(&mut Self) + 'static) {
        let life = self.process.life;
        self.after(delay, move |world| {
            if world.process.life == life {
                deed(world);
            }
        });
    }

    pub fn tell(&mut self, event: Event) {
        if !matches!(event, Event::Tick) {
            self.trace(|| format!("<- {event:?}"));
        }
        let now = self.moment();
        if let Some(bridge) = &mut self.process.bridge {
            bridge.handle(event, now);
            self.act();
        }
    }

    fn act(&mut self) {
        let now = self.moment();
        while let Some(action) = self
            .process
            .bridge
            .as_mut()
            .and_then(|bridge| bridge.next_action(now))
        {
            self.trace(|| format!("-> {action:?}"));
            if let Some(digest) = &mut self.digest {
                digest.add(self.awake, &action);
            }
            self.begin(action);
        }
        let Some(bridge) = &self.process.bridge else {
            return;
        };
        let link = bridge.link();
        self.process.status = Some(link.report().into_status(Status::default(), link.as_of()));
        self.process.deadline = bridge
            .next_deadline(now.steady)
            .map(|deadline| deadline - Instant::ORIGIN);
        let (has_stopped, awaits_poll) = (bridge.has_stopped(), link.awaits(Call::Poll));
        // A bridge that was asked to stop has now had its last words.
        if self.process.deadline.is_none() && !self.process.is_stopping {
            self.process.is_stopping = true;
            self.while_alive(GRACE, Self::interrupt_requests);
        }
        if has_stopped {
            self.check_clean_stop();
            self.end_bridge();
        } else if !awaits_poll {
            self.abandon_poll();
        }
    }

    fn begin(&mut self, action: Action) {
        match action {
            Action::Link(link::Action::Poll { wait, deadline }) => self.poll(wait, deadline),
            Action::Link(link::Action::Probe) => self.probe(),
            Action::Link(_) | Action::Log(_) => {}
            Action::Prune(_) => unreachable!("pruning is off"),
            Action::Turn(order) => self.obey(order),
            Action::Load => self.on_disk(|world| Event::Loaded(Ok(world.survey()))),
            Action::LookUp(lookup) => self.on_disk(move |world| {
                let findings = world.fail_now_and_then().map(|()| world.look_up(&lookup));
                Event::LookedUp(findings.map(|found| world.add_turn_findings(&lookup, found)))
            }),
            Action::Write(steps) => self.on_disk(|world| {
                let life = world.process.life;
                world.process.is_putting_away = false;
                // A dead process takes no further step, not even one that relies on none before it.
                let act = |step: &_| {
                    if world.process.life == life {
                        world.perform(step)
                    } else {
                        Err(disk::Fault::Changed)
                    }
                };
                Event::Wrote(disk::perform(steps, act))
            }),
            Action::Scan(scan) => self.on_disk(|world| {
                let process = &mut world.process;
                let was_watching = std::mem::replace(&mut process.is_watching, process.can_watch);
                Event::Scanned(Ok(world.scan(scan, was_watching)))
            }),
            Action::Look(looks) => self.on_disk(move |world| Event::Looked {
                sights: looks.iter().map(|look| world.look(look)).collect(),
                agent_id: Some(crate::gateway::AGENT.to_owned()),
                host: world.show_host_with(&looks),
            }),
            Action::Cards(changes) => {
                self.on_disk(move |world| Event::Cards(world.change_and_read_cards(&changes)))
            }
            Action::RoomChecks(verdicts) => {
                self.on_disk(move |world| Event::RoomChecks(world.answer_room_checks(&verdicts)))
            }
            Action::Send(subject, request) => self.send(subject, request),
            Action::CheckHealth(patience) => self.run_health_command(patience),
            Action::Inspect => self.on_disk(|world| {
                Event::Inspected(gateway_bridge_core::health::Inspection {
                    host: world.host.files.clone(),
                    has_room_checks: world.room_checks.exists,
                    ..gateway_bridge_core::health::Inspection::default()
                })
            }),
            Action::Notify(_) => {
                let delay = self.between(0, 200);
                self.while_alive(delay, |world| world.tell(Event::Notified(Ok(()))));
            }
            Action::Wake(id, _) => {
                let delay = self.between(0, 200);
                self.while_alive(delay, |world| {
                    world.take_task(id.as_str());
                    world.tell(Event::Woke(id, HookStart::Started));
                });
            }
        }
    }

    /// The work is done a moment after it is asked for, and its end is heard of a moment after that.
    fn on_disk(&mut self, job: impl FnOnce(&mut Self) -> Event + 'static) {
        let (before, after) = (self.between(0, 4), self.between(0, 4));
        self.while_alive(before, move |world| {
            let (life, event) = (world.process.life, job(world));
            if world.process.life == life {
                world.while_alive(after, |world| world.tell(event));
            }
        });
    }
}
