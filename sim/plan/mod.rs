//! A run as plain data.
//!
//! The cluster, the topics, the clients and the faults are drawn from separate streams of the seed. Each
//! step has its own time and undoes itself, and each client has a stream named after it. So any subset of
//! the steps and the clients is a valid plan, in which the others do what they did.

mod alteration;
mod clients;
mod faults;
pub mod security;
mod shape;
mod step;
#[cfg(test)]
mod tests;
mod themes;
mod topics;

use std::fmt;
use std::time::Duration;

pub use alteration::{Alteration, EXTRA_PORT, EXTRA_PORTS, GENEROUS_RATE, METER, Scope};
use clap::ValueEnum;
pub use clients::{ClientKind, ClientSpec};
pub use faults::PRODUCER_EXPIRY;
use klamm_runtime::sim::{Conditions, Rng};
pub use shape::{
    CLIENT_PORT, CONTROLLER_PORT, Cluster, MAX_BATCH_BYTES, NodeSpec, SUBSCRIBER_SESSION_MS, Timeouts,
};
pub use step::{Action, Cue, Danger, Fault, Shift, Step, Target, Traffic, Way};
pub use topics::TopicSpec;

use crate::ghost::Durability;

/// Which faults may strike, and what may be lost to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Profile {
    /// No faults, and no request may fail or be slow.
    Calm,
    /// Stops, kills, pauses, and faults of the network, the disks and the clocks. Nothing committed may be lost.
    Kill,
    /// Power losses too, with a sync on every append. Nothing committed may be lost.
    Synced,
    /// Power losses and wipes without such syncs, on fewer replicas than min ISR. Nothing committed may be lost.
    Budgeted,
    /// Power losses without such syncs, on topics with one replica. Only what was not synced may be lost.
    Power,
    /// The faults of `kill` but for disk errors, and synced records that rot. A loss needs a certificate.
    Corruption,
    /// Anything, and unclean elections. A loss needs a certificate.
    Disaster,
}

/// What the faults are aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// The quorum's leader and voters.
    ControllerFailover,
    /// Brokers' sessions and registrations.
    Fencing,
    /// Partitions' leaders and followers.
    Isr,
    /// Logs and their recovery, mostly on a single node.
    Storage,
    /// Settings and quotas that change on the running cluster.
    ConfigPropagation,
    /// Compacted topics and their cleaner.
    Compaction,
    /// Transactions and their coordinators.
    Transactions,
    /// Consumer groups and their coordinators.
    Groups,
    /// Replicas that move between brokers and disks, and disks that break or fill.
    Operations,
    /// Logins and ACLs that change, and nodes that log in to each other.
    Security,
    /// Failovers, fencing, ISRs and storage at once, with each of the others in a quarter of the runs.
    Mix,
}

/// What shapes the cluster and weighs the faults. The scenarios of features take one of these in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    ControllerFailover,
    Fencing,
    Isr,
    Storage,
    Mix,
}

/// What the command line has decided. The seed decides the rest.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Choices {
    /// What the faults are aimed at. By default the seed chooses.
    #[arg(long)]
    pub scenario: Option<Scenario>,
    /// The kind of faults. By default the seed chooses.
    #[arg(long)]
    pub profile: Option<Profile>,
}

pub type Settings = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Drives the scheduler, the hardware and the clients.
    pub seed: u64,
    pub scenario: Scenario,
    pub profile: Profile,
    /// Whether the nodes may take the unusual paths that `buggify!` marks.
    pub buggify: bool,
    /// How long the faults go on.
    pub length: Duration,
    pub hardware: Conditions,
    pub cluster: Cluster,
    pub topics: Vec<TopicSpec>,
    pub clients: Vec<ClientSpec>,
    pub steps: Vec<Step>,
    /// Faults that strike as the others end, and last until the rest of the cluster has shown progress.
    pub frozen: Vec<Fault>,
}

impl Plan {
    pub fn draw(seed: u64, choices: Choices) -> Self {
        use Profile::*;
        use Scenario::*;

        let stream = |purpose| Rng::stream(seed, purpose);
        let core = [ControllerFailover, Fencing, Isr, Isr, Storage, Storage, Mix, Mix, Mix];
        let scenarios =
            [&core[..], &[ConfigPropagation, Compaction, Transactions, Groups, Operations, Security]]
                .concat();
        let scenario = choices.scenario.unwrap_or_else(|| stream("scenario").pick(&scenarios));
        let aim = scenario.aim(seed);
        let profiles: &[_] = match aim {
            Aim::Storage => {
                &[Calm, Kill, Kill, Kill, Synced, Synced, Synced, Power, Power, Power, Corruption]
            }
            _ => &[
                Calm, Kill, Kill, Kill, Kill, Synced, Synced, Synced, Budgeted, Budgeted, Budgeted, Disaster,
                Disaster, Corruption,
            ],
        };
        let profile = choices.profile.unwrap_or_else(|| stream("profile").pick(profiles));
        let cluster = Cluster::draw(&mut stream("cluster"), aim, profile);
        let topics = topics::draw(&mut stream("topics"), aim, profile, &cluster);
        let length = stream("length").millis(6_000..=24_000) + cluster.timeouts().session;
        let mut plan = Self {
            seed,
            scenario,
            profile,
            buggify: profile != Calm,
            length,
            hardware: shape::hardware(&mut stream("conditions"), profile, &cluster),
            clients: clients::draw(&mut stream("workload"), aim, &topics, length),
            cluster,
            topics,
            steps: Vec::new(),
            frozen: Vec::new(),
        };
        themes::add(&mut plan);
        faults::shorten_producer_expiry(&mut plan);
        plan.draw_faults();
        plan
    }

    pub fn aim(&self) -> Aim {
        self.scenario.aim(self.seed)
    }

    /// For the cluster and the length that it has now.
    pub fn draw_faults(&mut self) {
        self.steps = faults::draw_steps(self);
        self.frozen = faults::draw_frozen(self);
    }

    /// One line that tells runs apart.
    pub fn headline(&self) -> String {
        format!("seed {}: {}, {}, {}", self.seed, self.scenario, self.profile, self.cluster.summary())
    }
}

impl Scenario {
    fn aim(self, seed: u64) -> Aim {
        match self {
            Self::ControllerFailover => Aim::ControllerFailover,
            Self::Fencing => Aim::Fencing,
            Self::Isr => Aim::Isr,
            Self::Storage => Aim::Storage,
            other => themes::aim(seed, other),
        }
    }
}

impl Profile {
    /// A budget counts on the number of replicas, and a rotten batch is followed in the file that it is in.
    pub fn allows_move(self, how: Shift) -> bool {
        match self {
            Self::Calm => false,
            Self::Budgeted => !matches!(how, Shift::Grow | Shift::Spread | Shift::Leave),
            Self::Corruption => how != Shift::ChangeDisk,
            Self::Kill | Self::Synced | Self::Power | Self::Disaster => true,
        }
    }

    pub fn durability(self) -> Durability {
        match self {
            Self::Calm | Self::Kill | Self::Budgeted => Durability::Replicated,
            Self::Synced => Durability::Synced,
            Self::Power | Self::Corruption | Self::Disaster => Durability::Lossy,
        }
    }
}

/// Settings, each drawn from a few values, where an empty one means the default.
fn choose(rng: &mut Rng, choices: &[(&str, &[&str])]) -> Settings {
    let drawn = choices.iter().map(|(key, values)| setting(key, rng.pick(values)));
    drawn.filter(|(_, value)| !value.is_empty()).collect()
}

fn setting(key: &str, value: impl ToString) -> (String, String) {
    (key.to_owned(), value.to_string())
}

fn write_name(f: &mut fmt::Formatter<'_>, value: &impl ValueEnum) -> fmt::Result {
    f.write_str(value.to_possible_value().expect("no value is hidden").get_name())
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(f, self)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(f, self)
    }
}

/// As flags, each after a space.
impl fmt::Display for Choices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scenario.map_or(Ok(()), |scenario| write!(f, " --scenario {scenario}"))?;
        self.profile.map_or(Ok(()), |profile| write!(f, " --profile {profile}"))
    }
}
