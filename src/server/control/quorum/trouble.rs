//! Telling the operator why this node is not part of a working quorum.
//!
//! A node that has never reached a leader stops if it plainly does not belong. One that has is never stopped
//! by what a peer says, since the peer may be the one at fault.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_clock::{Cooldown, Instant};
use klamm_config::NodeConfig;
use klamm_protocol::ErrorCode;
use klamm_raft::{Endpoint, Notice, Peer, Raft, Response, RoleName};
use klamm_runtime::time;
use tracing::warn;

use super::peers::{MAX_PEERS, Missed};
use crate::control::ControlError;

/// How long a node is without a leader before it says so.
const FIRST_COMPLAINT: Duration = Duration::from_secs(5);
/// The least time between two warnings about the leader, and between two about anything else.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);
/// What a broker says when it is asked for the metadata log.
const BROKERS_ANSWERS: [ErrorCode; 2] = [ErrorCode::UNKNOWN_TOPIC_ID, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];

/// What the last request to a peer came to.
struct Finding {
    is_foreign: bool,
    text: String,
}

pub(super) struct Trouble {
    cluster_id: String,
    bootstrap_servers: usize,
    fetch_timeout: Duration,
    has_joined: bool,
    /// When to say that there is no leader. Never, while there is one.
    complain_at: Instant,
    /// Of the peers that gave no sound answer, and of all while there is no leader.
    findings: BTreeMap<Peer, Finding>,
    warnings: Cooldown,
    /// The first and the last of a run of signs that another process has this node's id.
    duplicate: Option<(Instant, Instant)>,
}

impl Trouble {
    pub fn new(config: &NodeConfig, cluster_id: &str) -> Self {
        Self {
            cluster_id: cluster_id.to_owned(),
            bootstrap_servers: config.quorum.bootstrap_servers.len(),
            fetch_timeout: config.quorum.fetch_timeout,
            has_joined: false,
            complain_at: Instant::NEVER,
            findings: BTreeMap::new(),
            warnings: Cooldown::default(),
            duplicate: None,
        }
    }

    pub fn next_deadline(&self) -> Instant {
        self.complain_at
    }

    pub fn note(&mut self, notice: &Notice) -> Result<(), ControlError> {
        if matches!(notice, Notice::DuplicateId(_)) && !self.has_joined {
            // The other may be this node's own predecessor on a replaced disk, which the quorum soon forgets.
            let (now, patience) = (time::instant(), self.fetch_timeout * 2);
            let first =
                self.duplicate.filter(|&(_, last)| now - last < patience).map_or(now, |(first, _)| first);
            self.duplicate = Some((first, now));
            return if now - first > patience {
                Err(ControlError::Outsider(notice.to_string()))
            } else {
                Ok(())
            };
        }
        if matches!(notice, Notice::OtherImport { .. } | Notice::NotImported) && !self.has_joined {
            return Err(ControlError::Outsider(notice.to_string()));
        }
        self.complain(notice);
        Ok(())
    }

    pub fn note_outcome(
        &mut self,
        peer: Peer,
        to: &Endpoint,
        outcome: &Result<Response, Missed>,
        raft: &Raft,
    ) -> Result<(), ControlError> {
        let address = || format!("{}:{}", to.host.escape_debug(), to.port);
        let (is_foreign, text) = match outcome {
            Err(missed) => (false, format!("{}: {}", address(), missed.cause)),
            Ok(response) if response.error == ErrorCode::INCONSISTENT_CLUSTER_ID => {
                (true, format!("{} belongs to another cluster", address()))
            }
            Ok(response) if BROKERS_ANSWERS.contains(&response.error) => {
                (false, format!("{} answers {}, so it may be a broker's listener", address(), response.error))
            }
            Ok(_) if raft.is_in_touch() => {
                self.findings.remove(&peer);
                return Ok(());
            }
            Ok(response) => (false, format!("{} {}", address(), word_on_leader(peer, response))),
        };
        if self.findings.len() >= MAX_PEERS {
            self.findings.pop_last();
        }
        self.findings.insert(peer, Finding { is_foreign, text: text.clone() });
        if !is_foreign {
            return Ok(());
        }
        let problem = format!(
            "the controller at {text} than this node, whose cluster.id is {} (INCONSISTENT_CLUSTER_ID). Correct \
             controller.quorum.voters or controller.quorum.bootstrap.servers, or empty the directories of the \
             node that is wrong and format them with the right id",
            self.cluster_id
        );
        if !self.has_joined && self.is_outvoted(raft) {
            return Err(ControlError::Outsider(problem));
        }
        self.complain(problem);
        Ok(())
    }

    /// Whether most of the controllers that this node knows of belong to another cluster.
    fn is_outvoted(&self, raft: &Raft) -> bool {
        let voters = raft.membership().voters();
        let counts = |peer: &Peer| matches!(peer, Peer::Node(_)) == voters.is_some();
        let foreign =
            self.findings.iter().filter(|(peer, finding)| finding.is_foreign && counts(peer)).count();
        foreign >= voters.map_or(self.bootstrap_servers / 2 + 1, |voters| voters.majority())
    }

    pub fn check_contact(&mut self, raft: &Raft) {
        let now = time::instant();
        // A leader that nobody follows is no sign of a quorum.
        if raft.is_in_touch()
            && (raft.role() != RoleName::Leader || raft.high_watermark_as_leader().is_some())
        {
            (self.has_joined, self.complain_at) = (true, Instant::NEVER);
        } else if self.complain_at == Instant::NEVER {
            self.complain_at = now + FIRST_COMPLAINT;
            self.findings.clear();
        } else if now >= self.complain_at {
            self.complain_at = now + COMPLAINT_INTERVAL;
            let findings: String =
                self.findings.values().map(|finding| format!(" {}.", finding.text)).collect();
            let fix = if raft.membership().voters().is_some() {
                "Check that a majority of the voters is running, at the addresses that the quorum lists for them"
            } else {
                "This node knows of no voters. Check controller.quorum.bootstrap.servers; a new cluster's first \
                 controllers must be formatted with --standalone or --initial-controllers"
            };
            warn!("the metadata quorum is unreachable or has no leader.{findings} {fix}");
        }
    }

    fn complain(&mut self, problem: impl std::fmt::Display) {
        if self.warnings.allows(time::instant(), COMPLAINT_INTERVAL) {
            warn!("{problem}");
        }
    }
}

/// Completes a sentence that starts with the peer's address.
fn word_on_leader(peer: Peer, response: &Response) -> String {
    match response.leader {
        Some(leader) if peer == Peer::Node(leader) && response.error == ErrorCode::NOT_LEADER_OR_FOLLOWER => {
            format!(
                "is another node than {leader}, so the ids and addresses in controller.quorum.voters do not match"
            )
        }
        Some(leader) => format!("says that node {leader} leads"),
        None => "knows of no leader".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use klamm_protocol::{LeaderEpoch, NodeId};
    use klamm_raft::Body;

    use super::*;

    #[test]
    fn a_node_that_is_dialled_as_the_leader_and_follows_it_is_listed_wrongly() {
        let word = |dialled, leader: Option<i32>| {
            let (error, epoch, leader) =
                (ErrorCode::NOT_LEADER_OR_FOLLOWER, LeaderEpoch(1), leader.map(NodeId));
            let response = Response { error, epoch, leader, leader_endpoints: Vec::new(), body: Body::Empty };
            word_on_leader(Peer::Node(NodeId(dialled)), &response)
        };
        assert!(word(1, Some(1)).contains("do not match"));
        assert_eq!([word(2, Some(1)), word(1, None)], ["says that node 1 leads", "knows of no leader"]);
    }
}
