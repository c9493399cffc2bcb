//! What a check has found, and how it reads.

use std::fmt::{self, Display};

use klamm_config::NodeConfig;
use klamm_metadata::{Image, METADATA_VERSION};

/// The program that is to take a node over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Successor {
    Klamm,
    Kafka,
}

/// Each finding is a sentence, which lines with commands may follow.
#[derive(Clone, Debug)]
pub struct Report {
    pub successor: Successor,
    /// What has to be put right before the swap.
    pub blockers: Vec<String>,
    /// What would be otherwise after it.
    pub notes: Vec<String>,
    /// False if a blocker kept the check from going on.
    pub is_complete: bool,
    subject: Option<String>,
}

impl Report {
    pub(super) fn new(successor: Successor) -> Self {
        Self { successor, blockers: Vec::new(), notes: Vec::new(), is_complete: false, subject: None }
    }

    pub(super) fn note_refusal<T>(&mut self, outcome: Result<T, impl Display>) {
        self.blockers.extend(outcome.err().map(|error| error.to_string()));
    }

    pub(super) fn describe(
        &mut self,
        config: &NodeConfig,
        cluster_id: &str,
        image: &Image,
        partitions: usize,
    ) {
        let mut subject = format!(
            "Node {} of cluster {} holds {partitions} partition(s).",
            config.node_id,
            cluster_id.escape_debug()
        );
        if let Some(offset) = image.offset().known() {
            let level = image.features().level(METADATA_VERSION);
            let name = image.features().metadata_version().map(|it| format!(" ({it})")).unwrap_or_default();
            subject +=
                &format!(" Its metadata reaches offset {offset}, at {METADATA_VERSION} {level}{name}.");
        }
        self.subject = Some(subject);
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let successor = self.successor;
        if let Some(subject) = &self.subject {
            writeln!(f, "{subject}\n")?;
        }
        for (heading, findings) in [("Blocks the swap", &self.blockers), ("Good to know", &self.notes)] {
            if !findings.is_empty() {
                writeln!(f, "{heading}:")?;
                findings.iter().try_for_each(|finding| writeln!(f, "- {}", finding.replace('\n', "\n  ")))?;
                writeln!(f)?;
            }
        }
        if !self.is_complete {
            writeln!(f, "The check could not go on from there, so run it again afterwards.")?;
        } else if self.blockers.is_empty() {
            writeln!(f, "{successor:?} can take over this node.")?;
        }
        Ok(())
    }
}
