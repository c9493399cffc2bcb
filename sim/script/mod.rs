//! Plans as text that a person reads and edits. `docs/plans.md` describes the format.
//!
//! Reading is the exact inverse of writing, which leaves every default out. Whatever reads without a mistake
//! is a plan that the checkers can judge fairly, so the shrinker tests its candidates by reading them.

mod alterations;
mod defaults;
mod profile;
mod read;
mod settings;
mod source;
mod steps;
#[cfg(test)]
mod tests;
mod tuning;
mod words;
mod write;

use std::fmt;

pub use defaults::{TO_THE_END, quiet_hardware};
pub use source::{Recipe, Source, shell_word};

use crate::mutants::Mutation;
use crate::plan::Plan;

/// All that decides a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub plan: Plan,
    pub mutation: Mutation,
}

/// What is wrong with the input, each with its place and what would be right.
#[derive(Debug, Default, PartialEq)]
pub struct Mistakes(Vec<(Place, String)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    file: String,
    line: Option<usize>,
}

impl Script {
    /// `file` is the name for messages.
    pub fn read(file: &str, contents: &[u8]) -> Result<Self, Mistakes> {
        read::script(file, contents, None)
    }
}

impl Mistakes {
    fn one(place: Place, problem: String) -> Self {
        Self(vec![(place, problem)])
    }

    fn add(&mut self, place: Place, problem: impl ToString) {
        self.0.push((place, problem.to_string()));
    }

    /// `value`, if there are none.
    fn or<T>(mut self, value: T) -> Result<T, Self> {
        self.0.sort();
        self.0.dedup();
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl Place {
    fn new(file: &str, line: Option<usize>) -> Self {
        Self { file: file.to_owned(), line }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;

        for (Place { file, line }, problem) in self.0.iter().take(SHOWN) {
            match line {
                Some(line) => writeln!(f, "{file}, line {line}: {problem}")?,
                None => writeln!(f, "{file}: {problem}")?,
            }
        }
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "and {more} more"),
        }
    }
}
