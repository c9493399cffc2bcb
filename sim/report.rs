//! What a run has to tell.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ghost::Violation;

pub const ACKED_RECORDS: &str = "records acknowledged";
pub const LOST_RECORDS: &str = "committed records lost";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub headline: String,
    pub nodes: usize,
    pub totals: Totals,
    pub violation: Option<Violation>,
    /// The last faults and logged errors before the violation.
    pub last_events: Vec<String>,
    pub hash: u64,
}

/// The sums of one run, or of many.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub simulated_ms: u64,
    pub work: Counts,
    pub faults: Counts,
    pub probes: Counts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(pub BTreeMap<String, u64>);

impl Counts {
    pub fn add(&mut self, name: &str, count: u64) {
        match self.0.get_mut(name) {
            Some(total) => *total += count,
            None if count > 0 => drop(self.0.insert(name.to_owned(), count)),
            None => {}
        }
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.simulated_ms += other.simulated_ms;
        let pairs = [
            (&mut self.work, &other.work),
            (&mut self.faults, &other.faults),
            (&mut self.probes, &other.probes),
        ];
        for (ours, theirs) in pairs {
            theirs.0.iter().for_each(|(name, &count)| ours.add(name, count));
        }
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(|(name, count)| format!("{count} {name}")).collect();
        f.write_str(&if items.is_empty() { "none".to_owned() } else { items.join(", ") })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals { simulated_ms, work, faults, probes } = &self.totals;
        writeln!(f, "{}", self.headline)?;
        writeln!(f, "simulated {:.1} s", *simulated_ms as f64 / 1000.0)?;
        writeln!(f, "work: {work}\nfaults: {faults}\nprobes reached: {}", probes.0.len())?;
        match &self.violation {
            None => writeln!(f, "passed")?,
            Some(violation) => {
                writeln!(f, "last events:\n{}\nFAILED {violation}", self.last_events.join("\n"))?
            }
        }
        writeln!(f, "trace {:016x}", self.hash)
    }
}
