//! `cargo sim mutants`: the ordinary random campaign against each mutant, until it is caught.
//!
//! A seed catches a mutant only if it passes without it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{MUTANTS, Mutant, Mutation, by_name};
use crate::command::seed_range;
use crate::ghost::Violation;
use crate::processes::{Progress, on_all_cores, run_child};
use crate::script::Recipe;

/// Half of all mutants must be caught within this many seeds.
const EARLY: u64 = 50;

#[derive(clap::Args)]
pub struct Trial {
    /// The mutants to try. By default, all.
    #[arg(value_name = "NAME", value_parser = by_name(), hide_possible_values = true)]
    names: Vec<&'static Mutant>,
    /// Only those that a few seeds usually catch.
    #[arg(long, conflicts_with = "names")]
    quick: bool,
    /// Describes them, and runs nothing.
    #[arg(long)]
    list: bool,
    /// A mutant that passes all of these has survived.
    #[arg(long, value_name = "A..B", value_parser = seed_range, default_value = "0..2000")]
    seeds: Range<u64>,
}

#[derive(Debug, PartialEq)]
enum Fate {
    Caught {
        seed: u64,
        violation: Violation,
    },
    /// The seed fails anyway, which is a bug to fix first.
    Unfair {
        seed: u64,
        violation: Violation,
    },
    Survived,
}

impl Trial {
    /// Says whether it passed.
    pub fn run(&self) -> bool {
        let is_chosen = |mutant: &&Mutant| {
            (self.names.is_empty() || self.names.contains(mutant)) && (mutant.is_quick || !self.quick)
        };
        let chosen = MUTANTS.iter().filter(is_chosen);
        let width = MUTANTS.iter().map(|mutant| mutant.name.len()).max().unwrap_or(0);
        if self.list {
            let origins = MUTANTS.iter().map(|mutant| mutant.origin.len()).max().unwrap_or(0);
            chosen.for_each(|Mutant { name, origin, mistake, .. }| {
                println!("{name:width$}  {origin:origins$}  {mistake}")
            });
            return true;
        }
        println!("{:width$}  seeds  caught by", "mutant");
        let mut progress = Progress::begin();
        let seeds_taken = chosen.map(|mutant| {
            let (fate, name) = (self.hunt(mutant, &mut progress), mutant.name);
            progress.clear();
            match fate {
                Fate::Caught { seed, violation } => {
                    let taken = seed - self.seeds.start + 1;
                    println!("{name:width$}  {taken:5}  seed {seed}, {violation}");
                    return Some(taken);
                }
                Fate::Unfair { seed, violation } => {
                    println!("{name:width$}  FAILED without the mutant: {violation}\n    cargo sim run --seed {seed}")
                }
                Fate::Survived => println!("{name:width$}  SURVIVED"),
            }
            None
        });
        sum_up(&seeds_taken.collect::<Vec<_>>())
    }

    /// Goes by the lowest seed that fails, so that the result does not depend on the number of cores.
    fn hunt(&self, mutant: &'static Mutant, progress: &mut Progress) -> Fate {
        let violation_of = |seed, mutant| {
            run_child(Recipe::drawn(Mutation { mutant }).with_seed(seed).arguments()).report.violation
        };
        let (is_over, mut failures) = (AtomicBool::new(false), Vec::new());
        let seeds = self.seeds.clone().take_while(|_| !is_over.load(Ordering::Relaxed));
        let work = |seed| {
            let violation = violation_of(seed, Some(mutant));
            is_over.fetch_or(violation.is_some(), Ordering::Relaxed);
            (seed, violation)
        };
        on_all_cores(seeds, work, |(seed, violation)| {
            progress.show(format_args!("{} at seed {seed}", mutant.name));
            failures.extend(violation.map(|violation| (seed, violation)));
        });
        let Some((seed, violation)) = failures.into_iter().min_by_key(|(seed, _)| *seed) else {
            return Fate::Survived;
        };
        violation_of(seed, None)
            .map_or(Fate::Caught { seed, violation }, |violation| Fate::Unfair { seed, violation })
    }
}

/// Each is `None` for a mutant that was not caught.
fn sum_up(seeds_taken: &[Option<u64>]) -> bool {
    let (tried, caught) = (seeds_taken.len(), seeds_taken.iter().flatten().count());
    let early = seeds_taken.iter().flatten().filter(|&&taken| taken <= EARLY).count();
    println!("{caught} of {tried} caught, {early} within {EARLY} seeds");
    let is_slow = tried == MUTANTS.len() && 2 * early < tried;
    if is_slow {
        println!("FAILED: half of them must be caught within {EARLY} seeds");
    }
    caught == tried && !is_slow
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survivor_fails_the_trial_and_so_does_a_slow_hunt_of_all() {
        assert!(sum_up(&[Some(1), Some(EARLY + 1), Some(EARLY + 1)]));
        assert!(!sum_up(&[Some(1), None]));
        assert!(sum_up(&vec![Some(EARLY); MUTANTS.len()]));
        assert!(!sum_up(&vec![Some(EARLY + 1); MUTANTS.len()]));
    }
}
