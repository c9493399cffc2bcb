//! Steps, read and written: `at TIME [on MOMENT [N]] TARGET ACTION [OPTION=VALUE ...] [for TIME]`.

use std::fmt;
use std::time::Duration;

use klamm_metadata::{FEATURES, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::{NodeId, Offset, TopicPartition};
use klamm_runtime::sim::{Blockage, DiskCalls};

use super::alterations;
use super::defaults::TO_THE_END;
use super::words::{Line, Reading, Time, Word, expected, listing, name_of};
use super::write::option;
use crate::plan::{Action, Alteration, Cue, Fault, Plan, Scope, Shift, Step, Target, Traffic, Way};

const TARGETS: &str =
    "node:ID, controller, voter:N, leader:TOPIC-P, follower:TOPIC-P:N, cued, voters, brokers or all";
const CALLS: [(&str, DiskCalls); 5] = [
    ("syncs", DiskCalls::Syncs),
    ("write-backs", DiskCalls::WriteBacks),
    ("writes", DiskCalls::Writes),
    ("changes", DiskCalls::Changes),
    ("reads", DiskCalls::Reads),
];
/// More than a run can make, so that every call fails.
const EVERY_CALL: u32 = 1_000_000_000;
/// Brokers refuse records that are an hour ahead of their clocks.
const LONGEST_JUMP: Duration = Duration::from_secs(20 * 60);
const MOST_DRIFT_PPM: i64 = 100_000;
/// The checkers add offsets up.
const FURTHEST_OFFSET: i64 = 1 << 55;
const USUAL_SKIP: Offset = Offset(i32::MAX as i64);

/// Each action under its name, with the defaults of its options.
fn actions() -> Vec<(&'static str, Action)> {
    let block =
        |blockage| Action::Block { blockage, way: Way::Both, traffic: Traffic::All, peers: Target::All };
    let unnamed = || TopicPartition::new("", 0);
    vec![
        ("stop", Action::Stop),
        ("kill", Action::Kill),
        ("kill-in-write", Action::KillInWrite),
        ("lose-power", Action::LosePower),
        ("wipe", Action::Wipe),
        ("wipe-voter", Action::WipeVoter),
        ("pause", Action::Pause),
        ("cut", block(Blockage::Silence)),
        ("refuse", block(Blockage::Refusal)),
        ("hold-requests", block(Blockage::Requests { one_in: 1 })),
        ("hold-replies", block(Blockage::Replies { one_in: 1 })),
        ("reset", Action::Reset { one_in: 1 }),
        ("half-open", Action::HalfOpen { one_in: 1 }),
        ("stall-disk", Action::StallDisk { data_only: false }),
        ("stall-writes", Action::StallWrites),
        ("stall-metadata", Action::StallMetadata),
        ("fail-disk", Action::FailDisk { calls: DiskCalls::Changes, count: EVERY_CALL }),
        ("break-disk", Action::BreakDisk { nth: 0 }),
        ("fill-disk", Action::FillDisk { nth: 0, left: 0 }),
        ("move", Action::Move { partition: unnamed(), how: Shift::HandOver, nth: 0 }),
        ("write-back", Action::WriteBack),
        ("remove-derived-files", Action::RemoveDerivedFiles { every: 1 }),
        ("remove-partition", Action::RemovePartition { nth: 0 }),
        ("garble-indexes", Action::GarbleIndexes),
        ("corrupt", Action::Corrupt { partition: unnamed(), back: 0, epoch_starts: false }),
        ("skip-offsets", Action::SkipOffsets { partition: unnamed(), to: USUAL_SKIP }),
        ("adjust-clock", Action::AdjustClock { jump_ms: 0, drift_ppm: 0 }),
        ("alter", Action::Alter(Alteration::new(Scope::Cluster, Vec::new()))),
        ("unregister", Action::Unregister),
        ("add-voter", Action::AddVoter),
        ("remove-voter", Action::RemoveVoter),
        ("set-feature", Action::SetFeature { name: String::new(), level: 0 }),
    ]
}

pub(super) fn read_step(at: Duration, line: &mut Line, plan: &Plan) -> Reading<Step> {
    let cue = line.take("on").map(|_| read_cue(line)).transpose()?;
    let (fault, _) = read_fault(line, plan, cue.is_some())?;
    let lasting = match (line.take("for"), fault.action.lasts()) {
        (Some(_), true) => line.plain("a time")?.time(TO_THE_END)?,
        (Some(word), false) => return Err(word.slip("this action is over at once; remove the length")),
        (None, true) => TO_THE_END,
        (None, false) => Duration::ZERO,
    };
    Ok(Step { at, cue, fault, lasting })
}

pub(super) fn read_frozen(line: &mut Line, plan: &Plan) -> Reading<Fault> {
    use Action::*;

    let (fault, verb) = read_fault(line, plan, false)?;
    match fault.action {
        Stop | Kill | KillInWrite | LosePower | Pause | Block { blockage: Blockage::Silence, .. } => {
            Ok(fault)
        }
        _ => {
            Err(verb
                .slip("expected what keeps a node out: stop, kill, kill-in-write, lose-power, pause or cut"))
        }
    }
}

fn read_cue(line: &mut Line) -> Reading<Cue> {
    let danger = line.name()?;
    let nth = line.take_if(|word| word.key().starts_with(|c: char| c.is_ascii_digit() || c == '-'));
    Ok(Cue { danger, nth: nth.map_or(Ok(1), |word| word.number(1..=u32::MAX))? })
}

/// With the word that names the action.
fn read_fault(line: &mut Line, plan: &Plan, has_cue: bool) -> Reading<(Fault, Word)> {
    let (actions, word) = (actions(), line.plain(format_args!("a target: {TARGETS}"))?);
    if actions.iter().any(|(name, _)| *name == word.value()) {
        return Err(word.slip(format_args!("the target comes first, as in: node:1 {}", word.value())));
    }
    let target = read_target(&word, plan, has_cue)?;
    let verb = line.plain(format_args!("an action: {}", listing(actions.iter().map(|(name, _)| name))))?;
    let mut action = verb.one_of(&actions)?;
    if let Action::Alter(alteration) = &mut action {
        *alteration = alterations::read(line, plan)?;
    }
    for word in line.pairs() {
        read_option(&word, &mut action, plan)?;
    }
    if matches!(&action, Action::SetFeature { name, .. } if name.is_empty()) {
        return Err(verb.slip("expected FEATURE=LEVEL after this, such as kraft.version=1"));
    }
    if let Some(partition) = action.partition_mut().filter(|partition| partition.topic.is_empty()) {
        let (Target::Leader(named) | Target::Follower(named, _)) = &target else {
            return Err(verb.slip("expected a partition after this, such as partition=events-0"));
        };
        partition.clone_from(named);
    }
    Ok((Fault { target, action }, verb))
}

fn read_option(word: &Word, action: &mut Action, plan: &Plan) -> Reading {
    use Action::*;
    use Blockage::{Replies, Requests};

    match (word.key(), action) {
        ("way", Block { way, .. }) => *way = word.name()?,
        ("traffic", Block { traffic, .. }) => *traffic = word.name()?,
        ("peers", Block { peers, .. }) => *peers = read_target(word, plan, false)?,
        ("one-in", Block { blockage: Requests { one_in } | Replies { one_in }, .. })
        | ("one-in", Reset { one_in } | HalfOpen { one_in }) => *one_in = word.number(1..=u32::MAX)?,
        ("data-only", StallDisk { data_only }) => *data_only = word.flag()?,
        ("calls", FailDisk { calls, .. }) => *calls = word.one_of(&CALLS)?,
        ("count", FailDisk { count, .. }) => *count = word.number(1..=EVERY_CALL)?,
        ("every", RemoveDerivedFiles { every }) => *every = word.number(1..=1_000)?,
        ("nth", RemovePartition { nth } | BreakDisk { nth } | FillDisk { nth, .. } | Move { nth, .. }) => {
            *nth = word.number(0..=1_000)?
        }
        ("left", FillDisk { left, .. }) => *left = word.number(0..=1_000_000)?,
        ("how", Move { how, .. }) => *how = word.name()?,
        ("partition", Corrupt { partition, .. } | SkipOffsets { partition, .. } | Move { partition, .. }) => {
            *partition = read_partition(word, word.value(), plan)?
        }
        ("back", Corrupt { back, .. }) => *back = word.number(0..=1_000_000)?,
        ("epoch-starts", Corrupt { epoch_starts, .. }) => *epoch_starts = word.flag()?,
        ("to", SkipOffsets { to, .. }) => *to = Offset(word.number(1..=FURTHEST_OFFSET)?),
        ("jump", AdjustClock { jump_ms, .. }) => *jump_ms = word.signed_ms(LONGEST_JUMP)?,
        ("drift-ppm", AdjustClock { drift_ppm, .. }) => {
            *drift_ppm = word.number(-MOST_DRIFT_PPM..=MOST_DRIFT_PPM)?
        }
        (key, SetFeature { name, level }) if name.is_empty() => {
            let unknown = || word.unknown_option(&Vec::from_iter(FEATURES.iter().map(|it| it.name)));
            let feature = FEATURES.iter().find(|it| it.name == key).ok_or_else(unknown)?;
            (*name, *level) = (key.to_owned(), word.number(feature.min..=feature.max)?);
        }
        (_, action) => {
            let options: &[&str] = match action {
                Block { blockage: Requests { .. } | Replies { .. }, .. } => {
                    &["one-in", "way", "traffic", "peers"]
                }
                Block { .. } => &["way", "traffic", "peers"],
                Reset { .. } | HalfOpen { .. } => &["one-in"],
                StallDisk { .. } => &["data-only"],
                FailDisk { .. } => &["calls", "count"],
                RemoveDerivedFiles { .. } => &["every"],
                RemovePartition { .. } | BreakDisk { .. } => &["nth"],
                FillDisk { .. } => &["nth", "left"],
                Move { .. } => &["partition", "how", "nth"],
                Corrupt { .. } => &["partition", "back", "epoch-starts"],
                SkipOffsets { .. } => &["partition", "to"],
                AdjustClock { .. } => &["jump", "drift-ppm"],
                _ => return Err(word.name_slip("this action has no such option; remove it")),
            };
            return Err(word.unknown_option(options));
        }
    }
    Ok(())
}

fn read_target(word: &Word, plan: &Plan, has_cue: bool) -> Reading<Target> {
    let nth =
        |text: &str| text.parse().map_err(|_| word.slip("expected a count from 0 after the last colon"));
    Ok(match word.value().split(':').collect::<Vec<_>>()[..] {
        ["node", id] => {
            let ids = || plan.cluster.nodes.iter().map(|node| node.id);
            let unknown = || word.slip(format_args!("no such node; expected {}", listing(ids())));
            Target::Node(ids().find(|known| id.parse().map(NodeId) == Ok(*known)).ok_or_else(unknown)?)
        }
        ["controller"] => Target::Controller,
        ["voter"] => Target::Voter(0),
        ["voter", index] => Target::Voter(nth(index)?),
        ["leader", name] => Target::Leader(read_partition(word, name, plan)?),
        ["follower", name] => Target::Follower(read_partition(word, name, plan)?, 0),
        ["follower", name, index] => Target::Follower(read_partition(word, name, plan)?, nth(index)?),
        ["cued"] if has_cue => Target::Cued,
        ["cued"] => return Err(word.slip("this is only for the target of a step that has: on MOMENT")),
        ["voters"] => Target::Voters,
        ["brokers"] => Target::Brokers,
        ["all"] => Target::All,
        _ => return Err(word.slip(format_args!("expected {TARGETS}"))),
    })
}

fn read_partition(word: &Word, text: &str, plan: &Plan) -> Reading<TopicPartition> {
    let offsets = (OFFSETS_TOPIC, plan.cluster.get("offsets.topic.num.partitions", 50));
    let transactions = (TRANSACTIONS_TOPIC, plan.cluster.get("transaction.state.log.num.partitions", 50));
    let topics = plan.topics.iter().map(|topic| (topic.name.as_str(), topic.partitions));
    let parts = text.rsplit_once('-').and_then(|(name, index)| Some((name, index.parse().ok()?)));
    let Some((name, index)) = parts else {
        return Err(word.slip("expected a topic and a partition, such as events-0"));
    };
    match topics.clone().chain([offsets, transactions]).find(|(known, _)| *known == name) {
        Some((_, count)) if (0..count).contains(&index) => Ok(TopicPartition::new(name, index)),
        Some((_, count)) => {
            Err(word.slip(format_args!("no such partition; the last is {name}-{}", count - 1)))
        }
        None => {
            let names: Vec<_> = topics.map(|(name, _)| name).collect();
            Err(word.slip(format_args!("no such topic; {}", expected(name, &names))))
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {} ", Time(self.at))?;
        match self.cue {
            Some(Cue { danger, nth: 1 }) => write!(f, "on {} ", name_of(&danger))?,
            Some(Cue { danger, nth }) => write!(f, "on {} {nth} ", name_of(&danger))?,
            None => {}
        }
        self.fault.fmt(f)?;
        match self.fault.action.lasts() && self.lasting != TO_THE_END {
            true => write!(f, " for {}", Time(self.lasting)),
            false => Ok(()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.target, self.action)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(id) => write!(f, "node:{id}"),
            Self::Controller => write!(f, "controller"),
            Self::Voter(0) => write!(f, "voter"),
            Self::Voter(nth) => write!(f, "voter:{nth}"),
            Self::Leader(partition) => write!(f, "leader:{partition}"),
            Self::Follower(partition, 0) => write!(f, "follower:{partition}"),
            Self::Follower(partition, nth) => write!(f, "follower:{partition}:{nth}"),
            Self::Cued => write!(f, "cued"),
            Self::Voters => write!(f, "voters"),
            Self::Brokers => write!(f, "brokers"),
            Self::All => write!(f, "all"),
        }
    }
}

impl Action {
    fn name(&self) -> &'static str {
        use std::mem::discriminant;

        let is_same_kind = |other: &Self| match (self, other) {
            (Self::Block { blockage, .. }, Self::Block { blockage: other, .. }) => {
                discriminant(blockage) == discriminant(other)
            }
            _ => discriminant(self) == discriminant(other),
        };
        actions().into_iter().find(|(_, other)| is_same_kind(other)).expect("every action has a name").0
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Action::*;

        f.write_str(self.name())?;
        match self {
            // A new action also needs a row in `actions`, and its options an arm in `read_option`.
            Stop | Kill | KillInWrite | LosePower | Wipe | WipeVoter | Pause | StallWrites => Ok(()),
            StallMetadata | WriteBack | GarbleIndexes | Unregister | AddVoter | RemoveVoter => Ok(()),
            Block { blockage, way, traffic, peers } => {
                if let Blockage::Requests { one_in } | Blockage::Replies { one_in } = *blockage {
                    option(f, "one-in", one_in, 1)?;
                }
                option(f, "way", name_of(way), name_of(&Way::Both))?;
                option(f, "traffic", name_of(traffic), name_of(&Traffic::All))?;
                option(f, "peers", peers, &Target::All)
            }
            Reset { one_in } | HalfOpen { one_in } => option(f, "one-in", *one_in, 1),
            StallDisk { data_only } => option(f, "data-only", *data_only, false),
            FailDisk { calls, count } => {
                let (name, _) = CALLS.into_iter().find(|(_, it)| it == calls).expect("each kind has a name");
                option(f, "calls", name, "changes")?;
                option(f, "count", *count, EVERY_CALL)
            }
            RemoveDerivedFiles { every } => option(f, "every", *every, 1),
            RemovePartition { nth } | BreakDisk { nth } => option(f, "nth", *nth, 0),
            FillDisk { nth, left } => option(f, "nth", *nth, 0).and_then(|()| option(f, "left", *left, 0)),
            Move { partition, how, nth } => {
                write!(f, " partition={partition} how={}", name_of(how))?;
                option(f, "nth", *nth, 0)
            }
            Corrupt { partition, back, epoch_starts } => {
                write!(f, " partition={partition}")?;
                option(f, "back", *back, 0)?;
                option(f, "epoch-starts", *epoch_starts, false)
            }
            SkipOffsets { partition, to } => write!(f, " partition={partition} to={to}"),
            AdjustClock { jump_ms, drift_ppm } => {
                option(f, "jump", format!("{jump_ms}ms"), "0ms".into())?;
                option(f, "drift-ppm", *drift_ppm, 0)
            }
            SetFeature { name, level } => write!(f, " {name}={level}"),
            Alter(alteration) => write!(f, " {alteration}"),
        }
    }
}
