//! Drawing the steps of a plan: episodes of a few related faults, with calm between them.
//!
//! Each run leaves some kinds of episode out, so that the others get deep (swarm testing).

mod compaction;
mod configs;
mod disks;
mod episodes;
mod groups;
mod operations;
mod replicas;
mod transactions;

use std::time::Duration;

use klamm_protocol::TopicPartition;
use klamm_runtime::sim::{Blockage, Rng};

use super::{Action, Aim, Cue, Danger, Fault, Plan, Profile, Scenario, Step, Target, Timeouts, Traffic, Way};

const AT_ONCE: Duration = Duration::ZERO;
const BLINK: Duration = Duration::from_millis(10);
const MOMENT: Duration = Duration::from_millis(300);

pub const PRODUCER_EXPIRY: &str = "producer.id.expiration.ms";

struct Author<'a> {
    plan: &'a Plan,
    timeouts: Timeouts,
    rng: Rng,
    /// When the next step strikes.
    now: Duration,
    steps: Vec<Step>,
}

/// So that an outage can outlast it. Transactions and compaction have checks of their own that count on producers.
pub(super) fn shorten_producer_expiry(plan: &mut Plan) {
    let rng = &mut Rng::stream(plan.seed, PRODUCER_EXPIRY);
    if rng.one_in(5) && !plan.has_theme(Scenario::Transactions) && !plan.has_theme(Scenario::Compaction) {
        let choices: [(_, &[_]); 2] = [
            (PRODUCER_EXPIRY, &["1500", "4000"]),
            ("producer.id.expiration.check.interval.ms", &["300", "1000"]),
        ];
        plan.cluster.settings.extend(super::choose(rng, &choices));
    }
}

pub(super) fn draw_steps(plan: &Plan) -> Vec<Step> {
    let mut author = Author::new(plan, "faults");
    let mut menu = episodes::menu(plan);
    menu.extend(compaction::menu(plan));
    menu.extend(transactions::menu(plan));
    menu.extend(groups::menu(plan));
    menu.extend(configs::menu(plan));
    menu.extend(operations::menu(plan));
    let whole = menu.clone();
    menu.retain(|_| !author.rng.one_in(3));
    let menu = if menu.is_empty() { whole } else { menu };
    let menu: Vec<_> = menu.into_iter().flat_map(|(weight, episode)| vec![episode; weight]).collect();
    let longest_calm_ms = author.rng.pick(&[1_000, 2_500, 5_000]);
    if plan.profile != Profile::Calm {
        author.set_clocks();
    }
    disks::start_near_overflow(&mut author);
    compaction::open_with_hidden_absence(&mut author);
    operations::open(&mut author);
    loop {
        author.now += author.rng.millis(100..=longest_calm_ms);
        if author.now >= plan.length {
            break;
        }
        let (began, episode) = (author.now, author.rng.pick(&menu));
        episode(&mut author);
        // The next episode may overlap this one.
        if author.rng.one_in(3) {
            author.now = began;
        }
    }
    disks::remove_voter_after_wipe(&mut author);
    configs::sprinkle(&mut author);
    disks::hamper_creation(&mut author);
    author.steps.retain(|step| step.at < plan.length);
    author.steps.sort_by_key(|step| step.at);
    // An earlier change of the voters would keep a wipe from striking.
    if let Some(wipe) =
        author.steps.iter().find(|step| step.fault.action == Action::WipeVoter).map(|step| step.at)
    {
        author.steps.retain(|step| step.at > wipe || !step.fault.action.changes_voters());
    }
    author.steps
}

pub(super) fn draw_frozen(plan: &Plan) -> Vec<Fault> {
    let mut author = Author::new(plan, "ending");
    if plan.profile == Profile::Calm || plan.cluster.nodes.len() == 1 || author.rng.one_in(2) {
        return Vec::new();
    }
    let draw_one = |_| {
        let (way, crash) = (author.rng.pick(&[Way::Both, Way::Both, Way::In, Way::Out]), author.crash());
        match author.rng.range(0..=5) {
            0 => Fault { target: author.victim(), action: Action::Pause },
            1 if crash != Action::Wipe => Fault { target: author.victim(), action: crash },
            2 => {
                Fault { target: Target::Voter(0), action: cut(way, Traffic::Controller, Target::Controller) }
            }
            _ => Fault { target: author.victim(), action: cut(way, Traffic::Nodes, Target::All) },
        }
    };
    (0..plan.cluster.nodes.len().div_ceil(3)).map(draw_one).collect()
}

fn cut(way: Way, traffic: Traffic, peers: Target) -> Action {
    Action::Block { blockage: Blockage::Silence, way, traffic, peers }
}

fn hold_requests(way: Way, traffic: Traffic, peers: Target) -> Action {
    Action::Block { blockage: Blockage::Requests { one_in: 1 }, way, traffic, peers }
}

fn refusal(traffic: Traffic, peers: Target) -> Action {
    Action::Block { blockage: Blockage::Refusal, way: Way::In, traffic, peers }
}

impl<'a> Author<'a> {
    fn new(plan: &'a Plan, purpose: &str) -> Self {
        let (timeouts, rng) = (plan.cluster.timeouts(), Rng::stream(plan.seed, purpose));
        Self { plan, timeouts, rng, now: Duration::ZERO, steps: Vec::new() }
    }

    fn strike(&mut self, target: Target, action: Action, lasting: Duration) {
        // A plan's text has whole milliseconds, and no length for what is over at once.
        let whole = |time: Duration| Duration::from_millis(time.as_millis() as u64);
        let lasting = if action.lasts() { whole(lasting) } else { Duration::ZERO };
        self.steps.push(Step { at: whole(self.now), cue: None, fault: Fault { target, action }, lasting });
    }

    /// Has the last step wait for one of the first `most` times that `danger` arises.
    fn on(&mut self, danger: Danger, most: u32) {
        let cue = Cue { danger, nth: self.rng.range(1..=most) };
        self.steps.last_mut().expect("a cue follows its step").cue = Some(cue);
    }

    fn wait(&mut self, most: Duration) {
        let span = self.up_to(most);
        self.now += span;
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        self.rng.millis(0..=most.as_millis() as u64)
    }

    /// A length around one of the cluster's timeouts, on either side, or a mere moment.
    fn span(&mut self) -> Duration {
        let Timeouts { quorum_fetch, session, replica_lag, request, .. } = self.timeouts;
        let moment = Duration::from_millis(200);
        let timeout = self.rng.pick(&[BLINK, moment, quorum_fetch, session, session, replica_lag, request]);
        self.beyond(timeout / 2)
    }

    /// A length from `least` to three times that.
    fn beyond(&mut self, least: Duration) -> Duration {
        least + self.up_to(2 * least)
    }

    fn any_node(&mut self) -> Target {
        Target::Node(self.rng.pick(&self.plan.cluster.nodes).id)
    }

    fn any_broker(&mut self) -> Target {
        let brokers: Vec<_> = self.plan.cluster.brokers().map(|node| node.id).collect();
        Target::Node(self.rng.pick(&brokers))
    }

    fn any_partition(&mut self) -> TopicPartition {
        let topics = &self.plan.topics;
        let any = &topics[self.rng.range(0..=topics.len() - 1)];
        let topic = self.rng.pick(&[&topics[0], any]);
        match self.rng.one_in(10) {
            true => TopicPartition::new("__consumer_offsets", 0),
            false => TopicPartition::new(topic.name.as_str(), self.rng.range(0..=topic.partitions - 1)),
        }
    }

    /// One with at least so many replicas, whose topic is written to throughout.
    fn partition_with(&mut self, replicas: i16) -> Option<TopicPartition> {
        let topics =
            self.plan.topics.iter().filter(|topic| topic.replicas >= replicas && topic.name != "idle");
        let topics = Vec::from_iter(topics);
        let topic = (!topics.is_empty()).then(|| self.rng.pick(&topics))?;
        Some(TopicPartition::new(topic.name.as_str(), self.rng.range(0..=topic.partitions - 1)))
    }

    /// One node, of the kind that the scenario is about.
    fn victim(&mut self) -> Target {
        let (partition, nth) = (self.any_partition(), self.rng.range(0..=3));
        let (leader, follower) = (Target::Leader(partition.clone()), Target::Follower(partition, nth));
        let (node, broker) = (self.any_node(), self.any_broker());
        let candidates = match self.plan.aim() {
            Aim::ControllerFailover => {
                vec![Target::Controller, Target::Controller, Target::Voter(nth), node]
            }
            Aim::Fencing => vec![broker.clone(), broker, leader, Target::Controller],
            Aim::Isr => vec![leader.clone(), leader, follower.clone(), follower, broker],
            Aim::Storage => vec![broker],
            Aim::Mix => vec![Target::Controller, Target::Voter(nth), leader, follower, node],
        };
        self.rng.pick(&candidates)
    }

    fn loses_power(&self) -> bool {
        !matches!(self.plan.profile, Profile::Calm | Profile::Kill | Profile::Corruption)
    }

    fn loses_disks(&self) -> bool {
        matches!(self.plan.profile, Profile::Budgeted | Profile::Disaster)
    }

    /// An unclean end that the profile allows.
    fn crash(&mut self) -> Action {
        let profile = self.plan.profile;
        if self.loses_disks() && self.rng.one_in(5) {
            Action::Wipe
        } else if self.loses_power() && !self.rng.one_in(3) {
            Action::LosePower
        } else if profile != Profile::Budgeted && self.rng.one_in(4) {
            Action::KillInWrite
        } else {
            Action::Kill
        }
    }

    /// Any way of taking a node out for a while.
    fn outage(&mut self) -> Action {
        match self.rng.range(0..=8) {
            // With fast failover, this deposes a leader that goes on as if nothing had happened.
            8 => refusal(Traffic::Replicas, Target::Controller),
            0 => Action::Stop,
            1 => Action::Pause,
            2 | 3 => {
                cut(self.way(), self.rng.pick(&[Traffic::All, Traffic::Nodes, Traffic::Nodes]), Target::All)
            }
            _ => self.crash(),
        }
    }

    fn way(&mut self) -> Way {
        self.rng.pick(&[Way::Both, Way::Both, Way::In, Way::Out])
    }

    fn set_clocks(&mut self) {
        for node in &self.plan.cluster.nodes {
            if self.rng.one_in(4) {
                let (jump_ms, drift_ppm) = (self.rng.range(-3_000..=3_000), self.rng.range(-500..=500));
                self.strike(
                    Target::Node(node.id),
                    Action::AdjustClock { jump_ms, drift_ppm },
                    Duration::ZERO,
                );
            }
        }
    }
}
