//! Each event as a phrase. Ranges of offsets leave out their ends.

use std::fmt::{self, Display, Formatter};

use klamm_controller::Election;
use klamm_protocol::{NodeId, Offset};
use klamm_raft::RoleName;

use super::{Assignment, Life, Move, Standing, What};

impl Display for What {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Life(life) => life.fmt(f),
            Self::Fault(_, action) => action.fmt(f),
            Self::FaultOver(_, action) => write!(f, "end of {action}"),
            Self::Quorum { role, epoch, leader } => match (role, leader) {
                (RoleName::Leader, _) => write!(f, "leads the quorum in epoch {epoch}"),
                (RoleName::Follower, Some(leader)) => write!(f, "follows {leader} in quorum epoch {epoch}"),
                (RoleName::Follower | RoleName::Unattached, _) => {
                    write!(f, "knows no leader in quorum epoch {epoch}")
                }
                (RoleName::Prospective, _) => write!(f, "asks for pre-votes in quorum epoch {epoch}"),
                (RoleName::Candidate, _) => write!(f, "stands for election in quorum epoch {epoch}"),
                (RoleName::Resigned, _) => write!(f, "resigns from leading quorum epoch {epoch}"),
            },
            Self::Activated => write!(f, "becomes the active controller"),
            Self::Deposed => write!(f, "ceases to be the active controller"),
            Self::Condemned(broker) => write!(f, "concludes that the process of broker {broker} is dead"),
            Self::Applied(offset) => write!(f, "applies the metadata through offset {offset}"),
            Self::Voters(voters) => write!(f, "the voters are {}", Set(voters)),
            Self::Standing(standing) => standing.fmt(f),
            Self::Assigned { before, now, election } => assigned(f, before.as_deref(), now, *election),
            Self::Deleted => write!(f, "is deleted"),
            Self::Replica { moved, end, high_watermark } => replica(f, moved, *end, *high_watermark),
            Self::Answered { client, acks, records, outcome } => {
                match outcome {
                    Ok(base) => write!(
                        f,
                        "acknowledges {base}..{} to {client}",
                        base.0.saturating_add(*records as i64)
                    ),
                    Err(code) => write!(f, "answers a write of {client} with {code:?}"),
                }?;
                if *acks < 0 { write!(f, ", acks=all") } else { write!(f, ", acks={acks}") }
            }
            Self::Abandoned { client } => write!(f, "has not answered a write of {client}"),
            Self::Loss(loss) => write!(f, "certified: {loss}"),
            Self::Logged(_, line) => f.write_str(line),
            Self::Probe(name) => write!(f, "passes probe {name}"),
            Self::Stage(text) => f.write_str(text),
            Self::Remark(text) => f.write_str(text),
            Self::Violation(violation) => violation.fmt(f),
        }
    }
}

impl Display for Life {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started => write!(f, "starts"),
            Self::Stopping => write!(f, "is told to stop"),
            Self::Paused => write!(f, "is paused"),
            Self::Resumed => write!(f, "is resumed"),
            Self::Stopped => write!(f, "has stopped"),
            Self::GaveUp(error) => write!(f, "gives up: {error}"),
            Self::Killed => write!(f, "dies"),
        }
    }
}

impl Display for Standing {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registered => "is registered",
            Self::Unfenced => "is unfenced",
            Self::ShuttingDown => "enters a controlled shutdown",
            Self::Fenced => "is fenced",
            Self::Unregistered => "is unregistered",
        })
    }
}

fn assigned(
    f: &mut Formatter<'_>,
    before: Option<&Assignment>,
    now: &Assignment,
    election: Option<Election>,
) -> fmt::Result {
    let Assignment { leader, epoch, replicas, isr, elr, min_isr } = now;
    match (before, leader) {
        (None, _) => write!(f, "is created on {}", Set(replicas)),
        (Some(_), None) => write!(f, "has no leader"),
        (Some(before), Some(id)) if before.leader == *leader => write!(f, "keeps leader {id}"),
        (Some(_), Some(id)) => write!(f, "gets leader {id}"),
    }?;
    f.write_str(match election {
        None | Some(Election::Isr) => "",
        Some(Election::Elr) => " from the ELR",
        Some(Election::LastKnownLeader) => " as the last known leader",
        Some(Election::Unclean) => " uncleanly",
    })?;
    if let (None, Some(id)) = (before, leader) {
        write!(f, " with leader {id}")?;
    }
    write!(f, " in epoch {epoch}, ISR ")?;
    if let Some(before) = before.filter(|before| before.isr != *isr) {
        write!(f, "{} → ", Set(&before.isr))?;
    }
    write!(f, "{}", Set(isr))?;
    if !elr.is_empty() {
        write!(f, ", ELR {}", Set(elr))?;
    }
    if isr.len() < *min_isr { write!(f, ", below min ISR {min_isr}") } else { Ok(()) }
}

fn replica(f: &mut Formatter<'_>, moved: &Move, end: Offset, mark: Offset) -> fmt::Result {
    match moved {
        Move::Leads(epoch) => write!(f, "leads in epoch {epoch} with log end {end}, high watermark {mark}"),
        Move::Follows(epoch, Some(leader)) => {
            write!(f, "follows {leader} in epoch {epoch} with log end {end}")
        }
        Move::Follows(epoch, None) => write!(f, "has nobody to follow in epoch {epoch}, with log end {end}"),
        Move::Appended(base) => write!(f, "appends {base}..{end}"),
        Move::Copied(base) => write!(f, "copies {base}..{end}"),
        Move::Proposed(isr) => write!(f, "proposes ISR {}", Set(isr)),
        Move::Committed(waited_for) if waited_for.is_empty() => {
            write!(f, "moves the high watermark to {mark}")
        }
        Move::Committed(waited_for) => {
            write!(f, "moves the high watermark to {mark}, having waited for {}", Set(waited_for))
        }
        Move::Learnt => write!(f, "learns high watermark {mark}"),
        Move::Truncated(from) => write!(f, "truncates its log from {from} to {end}"),
        Move::Trimmed(start) => write!(f, "moves its log start to {start}"),
        Move::Restarted => write!(f, "empties its log, to go on from {end}"),
        Move::Snapshot(offset) => write!(f, "writes a snapshot up to {offset}"),
    }
}

struct Set<'a>(&'a [NodeId]);

impl Display for Set<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.iter().map(NodeId::to_string).collect::<Vec<_>>().join(","))
    }
}
