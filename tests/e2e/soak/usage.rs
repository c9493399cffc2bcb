//! What a node takes of the machine over time.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::harness::Node;

/// Retention and compaction need this long to reach their steady state, and to be watched in it.
const SHORTEST_JUDGED: Duration = Duration::from_secs(15 * 60);
/// Each with the growth that counts as noise, beyond a quarter.
const RESOURCES: [(&str, usize); 3] = [("heap, KiB", 2 << 10), ("descriptors", 20), ("disk, KiB", 10 << 10)];

#[derive(Default)]
pub struct Usage(Vec<(Duration, [usize; 3])>);

impl Usage {
    pub fn sample(&mut self, at: Duration, node: &Node) {
        let taken = [node.heap() >> 10, node.descriptors(), size_of(&node.path("data")) >> 10];
        if self.0.last().is_none_or(|(last, _)| last.as_secs() / 60 != at.as_secs() / 60) {
            println!(
                "minute {}: {:?}",
                at.as_secs() / 60,
                Vec::from_iter(RESOURCES.iter().map(|it| it.0).zip(taken))
            );
        }
        self.0.push((at, taken));
    }

    /// Compares the peaks of the run's last two thirds.
    pub fn verify(self) {
        let length = self.0.last().expect("the run has had a fault").0;
        if length < SHORTEST_JUDGED {
            return println!("the run is too short to tell whether resources level off");
        }
        for (nth, (name, noise)) in RESOURCES.into_iter().enumerate() {
            let [before, after] = [1, 2].map(|third| {
                let span = length * third / 3..=length * (third + 1) / 3;
                self.0.iter().filter(|(at, _)| span.contains(at)).map(|(_, taken)| taken[nth]).max().unwrap()
            });
            println!("{name}: at most {before} in the middle third, and {after} in the last");
            assert!(after <= before + before / 4 + noise, "{name} keeps growing");
        }
    }
}

/// Files come and go meanwhile.
fn size_of(path: &Path) -> usize {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len() as usize),
    }
}
