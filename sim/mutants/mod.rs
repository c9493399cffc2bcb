//! Mutants: known mistakes, each behind a `mutant!` switch in the production code.
//!
//! Only the runner knows which one is on. It is no part of the `Plan`, so no workload, fault or check can ask.

mod list;
mod trial;

use std::fmt;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use list::MUTANTS;
pub use trial::Trial;

#[derive(Debug, PartialEq, Eq)]
pub struct Mutant {
    name: &'static str,
    /// Where a real broker made this mistake.
    origin: &'static str,
    mistake: &'static str,
    /// A few seeds usually catch it.
    is_quick: bool,
}

/// The `--mutant` flag.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
pub struct Mutation {
    /// Switches a known mistake on. `cargo sim mutants --list` names them.
    #[arg(long, value_name = "NAME", value_parser = by_name(), hide_possible_values = true)]
    mutant: Option<&'static Mutant>,
}

impl Mutation {
    pub fn named(name: &str) -> Option<Self> {
        MUTANTS.iter().find(|mutant| mutant.name == name).map(|mutant| Self { mutant: Some(mutant) })
    }

    pub fn name(self) -> Option<&'static str> {
        self.mutant.map(|mutant| mutant.name)
    }

    /// For the run that this thread is about to make.
    pub fn switch_on(self) {
        if let Some(mutant) = self.mutant {
            klamm_hooks::mutate(mutant.name);
        }
    }
}

/// As a flag, after a space.
impl fmt::Display for Mutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mutant.map_or(Ok(()), |mutant| write!(f, " --mutant {}", mutant.name))
    }
}

fn by_name() -> impl TypedValueParser<Value = &'static Mutant> {
    PossibleValuesParser::new(MUTANTS.iter().map(|mutant| mutant.name))
        .map(|name| MUTANTS.iter().find(|mutant| mutant.name == name).expect("only these names are possible"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use klamm_hooks::Site;

    use super::*;

    #[test]
    fn every_switch_in_the_code_is_listed_once() {
        let switches = klamm_hooks::sites().filter_map(|site| match site {
            Site::Mutant(name) => Some(*name),
            Site::Probe(_) => None,
        });
        let mut listed: Vec<_> = MUTANTS.iter().map(|mutant| mutant.name).collect();
        listed.sort_unstable();
        assert_eq!(listed, Vec::from_iter(BTreeSet::from_iter(switches)));
    }
}
