//! The faults of a run, as plain data.
//!
//! A step that makes no sense when its turn comes, such as killing a dead node, does nothing. So any
//! part of a plan is a plan.

use std::time::Duration;

use klamm_runtime::sim::Rng;

use crate::scenario::{Profile, Scenario};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub node: usize,
    pub cue: Cue,
    pub action: Action,
}

/// What a step waits for, from the end of the step before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    After(Duration),
    /// This many changes to the node's disk, which lands inside a recovery or a shutdown.
    DiskChanges(u32),
    /// This many files made, renamed or removed, which lands inside a roll or a deletion.
    NameChanges(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Lets time pass before a step whose cue is not a time.
    Nothing,
    Start,
    /// SIGTERM. The plan goes on without waiting.
    Stop,
    AwaitExit,
    Kill,
    KillInWrite,
    LosePower,
    /// The kernel flushes the page cache of its own accord.
    WriteBack,
    /// An operator removes every nth index and producer snapshot of a node that is not running.
    RemoveDerivedFiles {
        every: usize,
    },
    ResetConnections {
        one_in: u32,
    },
    AdjustClock {
        jump_ms: i64,
        drift_ppm: i64,
    },
}

const AT_ONCE: Cue = Cue::After(Duration::ZERO);

pub fn draw(scenario: &Scenario) -> Vec<Step> {
    if scenario.profile == Profile::Calm {
        return Vec::new();
    }
    let loses_power = matches!(scenario.profile, Profile::Synced | Profile::Power);
    let mut author =
        Author { rng: Rng::stream(scenario.seed, "faults"), loses_power, node: 0, steps: Vec::new() };
    let longest_calm_ms = author.rng.pick(&[2_000, 4_000, 8_000]);
    while author.length() < scenario.length {
        author.node = author.rng.range(0..=scenario.nodes.len() - 1);
        let calm = Cue::After(author.rng.millis(100..=longest_calm_ms));
        author.episode(calm);
    }
    author.steps
}

struct Author {
    rng: Rng,
    loses_power: bool,
    node: usize,
    steps: Vec<Step>,
}

impl Author {
    fn length(&self) -> Duration {
        self.steps
            .iter()
            .map(|step| if let Cue::After(span) = step.cue { span } else { Duration::ZERO })
            .sum()
    }

    fn push(&mut self, cue: Cue, action: Action) {
        self.steps.push(Step { node: self.node, cue, action });
    }

    fn episode(&mut self, calm: Cue) {
        match self.rng.range(0..=9) {
            0 | 1 => {
                let one_in = self.rng.pick(&[1, 2, 5]);
                self.push(calm, Action::ResetConnections { one_in });
            }
            2 => {
                let most_ms = self.rng.pick(&[2_000, 20_000, 200_000]);
                let (jump_ms, drift_ppm) = (self.rng.range(-most_ms..=most_ms), self.rng.range(0..=500));
                self.push(calm, Action::AdjustClock { jump_ms, drift_ppm });
            }
            3 | 4 => {
                self.push(calm, Action::Stop);
                if self.rng.one_in(2) {
                    self.crash_midway();
                } else {
                    self.push(AT_ONCE, Action::AwaitExit);
                }
                self.come_back();
            }
            _ => {
                let action = if self.rng.one_in(4) { Action::WriteBack } else { Action::Nothing };
                self.push(calm, action);
                let cue = match self.rng.one_in(2) {
                    true => Cue::NameChanges(self.rng.range(1..=12)),
                    false => Cue::After(self.rng.millis(0..=500)),
                };
                self.crash(cue);
                self.come_back();
            }
        }
    }

    fn crash(&mut self, cue: Cue) {
        let kill = self.rng.pick(&[Action::Kill, Action::Kill, Action::KillInWrite]);
        let action = if self.loses_power && !self.rng.one_in(3) { Action::LosePower } else { kill };
        self.push(cue, action);
    }

    fn crash_midway(&mut self) {
        let most = self.rng.pick(&[10, 60, 200]);
        let cue = Cue::DiskChanges(self.rng.range(1..=most));
        self.crash(cue);
    }

    /// The power may fail after the process has gone, and again as it recovers.
    fn come_back(&mut self) {
        if self.loses_power && self.rng.one_in(4) {
            self.push(AT_ONCE, Action::LosePower);
        }
        if self.rng.one_in(8) {
            let every = self.rng.pick(&[1, 3, 10]);
            self.push(AT_ONCE, Action::RemoveDerivedFiles { every });
        }
        let most_ms = self.rng.pick(&[10, 300, 2_000]);
        let down = Cue::After(self.rng.millis(0..=most_ms));
        self.push(down, Action::Start);
        if self.rng.one_in(3) {
            self.crash_midway();
            self.come_back();
        }
    }
}
