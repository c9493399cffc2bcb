//! Features that have a scenario of their own, and that a part of the mixed runs have too.
//!
//! A theme adds its settings, topics and clients to a plan that is complete but for its steps. It draws from a
//! stream of its own, so it leaves the rest of the plan as it was.

mod compaction;
pub(super) mod configs;
mod groups;
mod operations;
mod security;
mod transactions;

use klamm_runtime::sim::Rng;

use super::{Aim, Plan, Scenario};

struct Theme {
    scenario: Scenario,
    /// A run of the scenario has the cluster and the faults of one of these.
    aims: &'static [Aim],
    /// Of a hundred runs of the scenario `mix`, so many have the theme.
    share_of_mix: u32,
    add: fn(&mut Plan, &mut Rng),
}

/// In the order in which they add to a plan. The changes of listeners that `configs` draws depend on `security`'s logins.
const THEMES: [Theme; 6] = [
    compaction::THEME,
    transactions::THEME,
    groups::THEME,
    security::THEME,
    configs::THEME,
    operations::THEME,
];

/// The themes that a seed's run of `scenario` has, each with its stream.
fn of(seed: u64, scenario: Scenario) -> impl Iterator<Item = (Theme, Rng)> {
    THEMES.into_iter().filter_map(move |theme| {
        let mut rng = Rng::stream(seed, &theme.scenario.to_string());
        let is_mixed_in = rng.range(1..=100) <= theme.share_of_mix && scenario == Scenario::Mix;
        (is_mixed_in || scenario == theme.scenario).then_some((theme, rng))
    })
}

pub(super) fn aim(seed: u64, scenario: Scenario) -> Aim {
    let theme = THEMES.into_iter().find(|theme| theme.scenario == scenario);
    theme.map_or(Aim::Mix, |theme| Rng::stream(seed, "aim").pick(theme.aims))
}

pub(super) fn add(plan: &mut Plan) {
    for (theme, mut rng) in of(plan.seed, plan.scenario) {
        (theme.add)(plan, &mut rng);
    }
}

impl Plan {
    /// Whether the seed has drawn the theme of this scenario, for it or as a part of the mix.
    pub fn has_theme(&self, scenario: Scenario) -> bool {
        of(self.seed, self.scenario).any(|(theme, _)| theme.scenario == scenario)
    }
}
