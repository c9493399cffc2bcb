//! What is said of a node or a partition, after its name.

use klamm_controller::Election;
use klamm_runtime::sim::Blockage;

use super::voice::Voice;
use crate::oversight::Loss;
use crate::plan::{Action, Shift, Target, Traffic, Way};
use crate::timeline::Assignment;

pub fn fault(action: &Action) -> String {
    let deed = match action {
        Action::Stop => "is told to stop",
        Action::Kill => "is killed",
        Action::KillInWrite => "is killed in its next write",
        Action::LosePower => "loses power",
        Action::Wipe => "loses power, and its disks are replaced",
        Action::WipeVoter => "loses power, and its disks are replaced, with its metadata log",
        Action::Pause => "is paused",
        Action::Block { blockage: Blockage::Silence, way: Way::Both, traffic, peers: Target::All } => {
            match traffic {
                Traffic::All => "is cut off from everything",
                Traffic::Nodes => "is cut off from the other nodes",
                Traffic::Controller => "is cut off from the controllers' traffic",
                Traffic::Replicas => "is cut off from the other brokers",
                Traffic::Clients => "is cut off from the clients",
            }
        }
        Action::WriteBack => "has its page cache written to disk",
        Action::Alter(alteration) => return format!("is asked to alter {alteration}"),
        Action::BreakDisk { .. } => "has a disk that breaks",
        Action::FillDisk { .. } => "has a disk that fills up",
        Action::Move { partition, how, .. } => {
            return match how {
                Shift::HandOver => format!("is to hand {partition} over to another broker"),
                Shift::Grow => format!("is to share {partition} with one more broker"),
                Shift::Spread => format!("is to share {partition} with all brokers"),
                Shift::Leave => format!("is to give {partition} up"),
                Shift::Cancel => format!("has the move of {partition} cancelled"),
                Shift::Prefer => format!("is to lead {partition}"),
                Shift::ChangeDisk => format!("is to move {partition} to another disk"),
            };
        }
        other => return format!("is struck by: {other}"),
    };
    deed.to_owned()
}

/// `None` where the node's start tells of it.
pub fn recovery(action: &Action) -> Option<&'static str> {
    match action {
        Action::Pause => Some("is resumed"),
        Action::FillDisk { .. } => Some("has room again"),
        Action::Block { .. } => Some("has its network back"),
        Action::StallDisk { .. } | Action::StallWrites | Action::StallMetadata => Some("has its disk back"),
        _ => None,
    }
}

pub fn state(voice: &mut Voice, now: &Assignment) -> String {
    // First, so that an outline names the replicas in the order in which they are preferred.
    let replicas = voice.nodes(&now.replicas);
    let leader =
        now.leader.map_or_else(|| "has no leader".to_owned(), |id| format!("is led by {}", voice.node(id)));
    format!("{leader}: replicas {replicas}, min ISR {}, {}", now.min_isr, candidates(voice, now))
}

/// `None` if nothing has changed that a reader follows.
pub fn change(
    voice: &mut Voice,
    before: Option<&Assignment>,
    now: &Assignment,
    election: Option<Election>,
) -> Option<String> {
    let Some(before) = before else { return Some(format!("is created, and {}", state(voice, now))) };
    let deed = match now.leader {
        None if before.leader.is_some() => "has no leader".to_owned(),
        Some(id) if before.leader != now.leader => {
            let is_preferred =
                now.replicas.first() == Some(&id) && before.leader.is_some_and(|old| now.isr.contains(&old));
            let source = match election {
                None | Some(Election::Isr) if is_preferred => "as its preferred leader",
                None | Some(Election::Isr) => "from the ISR",
                Some(Election::Elr) => "from the ELR",
                Some(Election::LastKnownLeader) => "as its last known leader, which may lack records",
                Some(Election::Unclean) => "uncleanly",
            };
            format!("elects {} {source}", voice.node(id))
        }
        _ if now.min_isr != before.min_isr => format!("has min ISR {}", now.min_isr),
        _ if now.isr.len() < before.isr.len() => "shrinks its ISR".to_owned(),
        _ if now.isr.len() > before.isr.len() => "expands its ISR".to_owned(),
        _ if now.elr.len() < before.elr.len() => "shrinks its ELR".to_owned(),
        _ if (&now.isr, &now.elr) != (&before.isr, &before.elr) => "changes its candidates".to_owned(),
        _ => return None,
    };
    Some(format!("{deed}: {}", candidates(voice, now)))
}

fn candidates(voice: &mut Voice, Assignment { leader, isr, elr, min_isr, .. }: &Assignment) -> String {
    let elr = if elr.is_empty() { String::new() } else { format!(", ELR {}", voice.nodes(elr)) };
    let lack = if leader.is_some() && isr.len() < *min_isr { ", below min ISR" } else { "" };
    format!("ISR {}{elr}{lack}", voice.nodes(isr))
}

pub fn loss(voice: &mut Voice, loss @ Loss { name, from, winner, .. }: &Loss) -> String {
    let (records, winner) = (voice.amount(loss.records, "committed records"), voice.node(*winner));
    let extent = match (voice.is_exact(), from.0) {
        (true, _) => format!("from offset {from}"),
        (false, 0) => "from its very start".to_owned(),
        (false, _) => "at its tail".to_owned(),
    };
    format!("{name} LOSES {records} {extent}, which {winner} lacks; Kafka's rules allow this loss")
}
