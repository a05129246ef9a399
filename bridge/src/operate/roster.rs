//! Every agent on this host, and how each of its bridges stands.

use gateway_classifier::gateway::Verdict;
use serde_json::{Value, json};

use super::standing::{self, Standing};
use super::terminal::{inert, span, table};
use crate::config::agent::Agent;
use crate::config::{self, Env};

/// The bridges, and the agents whose settings cannot be read.
#[derive(Default)]
pub struct Roster {
    pub standings: Vec<Standing>,
    /// Whose each of the standings is.
    agents: Vec<String>,
    /// An agent, and why nothing is known of it.
    pub unknown: Vec<(String, String)>,
}

impl Roster {
    /// Those that are set up, and any bridge that a bare `status` would show.
    pub fn read(env: &Env, now: f64) -> anyhow::Result<Self> {
        let mut roster = Self::default();
        for agent in Agent::all(env)? {
            match config::workspace(&mut env.for_agent(Some(&agent))) {
                Ok(workspace) => {
                    for one in standing::instances(&workspace) {
                        roster.add(agent.to_string(), Standing::read(&one, now));
                    }
                }
                Err(error) => roster.unknown.push((agent.to_string(), error.to_string())),
            }
        }
        let own = config::workspace(&mut env.for_agent(None));
        for one in own.iter().flat_map(standing::instances) {
            if one.status_file().symlink_metadata().is_ok() {
                roster.add("-".to_owned(), Standing::read(&one, now));
            }
        }
        Ok(roster)
    }

    fn add(&mut self, agent: String, standing: Standing) {
        if !(self.standings.iter()).any(|known| known.status_file == standing.status_file) {
            self.agents.push(agent);
            self.standings.push(standing);
        }
    }

    /// With no bridge at all, none is alive.
    pub fn verdict(&self) -> Verdict {
        match standing::overall(&self.standings) {
            Verdict::Alive if self.standings.is_empty() || !self.unknown.is_empty() => {
                Verdict::Unknown
            }
            verdict => verdict,
        }
    }

    pub fn json(&self) -> Value {
        let known = self
            .agents
            .iter()
            .zip(&self.standings)
            .map(|(agent, standing)| {
                let mut row = json!(standing);
                row["agent"] = json!(Some(agent).filter(|agent| *agent != "-"));
                row
            });
        let unknown = (self.unknown.iter()).map(
            |(agent, error)| json!({"agent": agent, "verdict": Verdict::Unknown, "error": error}),
        );
        json!({"verdict": self.verdict(), "instances": known.chain(unknown).collect::<Vec<_>>()})
    }

    pub fn render(&self) -> String {
        if self.standings.is_empty() && self.unknown.is_empty() {
            return "No agent is set up. To add one, run `remote-gateway-bridge setup`.\n"
                .to_owned();
        }
        let or_dash = |value: Option<String>| value.map_or("-".to_owned(), |value| inert(&value));
        let known = self.agents.iter().zip(&self.standings).map(|(agent, one)| {
            [
                agent.clone(),
                or_dash(one.instance.clone()),
                one.assessment.verdict.to_string(),
                one.assessment.reason.to_string(),
                or_dash(one.for_s.map(span)),
                one.in_flight.to_string(),
                or_dash(one.set_aside.map(|count| count.to_string())),
                or_dash(
                    Some(
                        one.conditions
                            .iter()
                            .map(|one| one.code.as_str())
                            .collect::<Vec<_>>()
                            .join(","),
                    )
                    .filter(|codes| !codes.is_empty()),
                ),
                or_dash(one.gateway.clone()),
            ]
        });
        let unknown = self.unknown.iter().map(|(agent, error)| {
            [agent, "-", "unknown", "-", "-", "-", "-", "-", error].map(inert)
        });
        table(
            [
                "AGENT",
                "INSTANCE",
                "VERDICT",
                "REASON",
                "FOR",
                "IN FLIGHT",
                "SET ASIDE",
                "CONDITIONS",
                "GATEWAY",
            ],
            known.chain(unknown),
        )
    }
}
