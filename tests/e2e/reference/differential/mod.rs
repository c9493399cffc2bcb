//! The same generated requests, valid and not, go to a Klamm and a Kafka that run side by side, at every version that
//! Klamm advertises. Each difference between the answers has to be one of those in `docs/compatibility.md`.
//!
//! `KLAMM_EPISODES=A..B` runs other episodes than the first for each version, and `KLAMM_APIS=NAME,...` only some APIs.

mod answer;
mod known;
mod side;

use std::collections::{BTreeMap, BTreeSet};

use answer::Difference;
use klamm_protocol::ApiKey;
use klamm_protocol::codec::Tree;
use klamm_protocol::messages::ApiVersion;
use klamm_requests::{Asked, Episode, Listener, Step};
use known::{Case, Verdict};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use side::Side;

use super::assert_no_differences;
use crate::harness::*;

/// A slow machine can make either side answer late or out of turn, so a difference counts if it comes every time.
const TRIES: usize = 3;

struct Pair {
    sides: [Side; 2],
    played: u32,
    compared: usize,
    /// The APIs for which both have given the same answer at least once.
    agreed: BTreeSet<(Listener, ApiKey)>,
    /// How often each known difference has been met.
    met: BTreeMap<&'static str, usize>,
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_version_answers_as_kafka_does() {
    let sides = Side::start_both();
    let mut pair = Pair { sides, played: 0, compared: 0, agreed: BTreeSet::new(), met: BTreeMap::new() };
    let (rounds, only) =
        (std::env::var("KLAMM_EPISODES").unwrap_or("0..1".into()), std::env::var("KLAMM_APIS"));
    let (first, end) = rounds.split_once("..").expect("KLAMM_EPISODES is A..B");
    let mut differences = BTreeSet::new();
    for round in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        for listener in [Listener::Broker, Listener::Controller] {
            let served = pair.served(listener);
            let is_wanted = |api: &&ApiVersion| {
                only.as_ref().map_or(true, |only| only.split(',').any(|name| name == api.api_key.to_string()))
            };
            for api in served.iter().filter(is_wanted) {
                for version in api.min_version..=api.max_version {
                    let seed =
                        round << 24 | (api.api_key.0 as u64) << 8 | (version as u64) << 1 | listener as u64;
                    let mut bytes = [0; 512];
                    Xoshiro256PlusPlus::seed_from_u64(seed).fill_bytes(&mut bytes);
                    let episode = Episode::draw((api.api_key, version), (listener, &served), 1, &bytes);
                    let mut tries = (0..TRIES).map_while(|_| pair.play(&episode));
                    let is_new = tries.next().is_some_and(|(kind, _)| !differences.contains(&kind));
                    if is_new && let Some((kind, story)) = tries.nth(TRIES - 2) {
                        println!("Episode {round} of {} v{version}: {story}", api.api_key);
                        differences.insert(kind);
                    }
                }
                // Or the known differences could hide a whole API.
                if !pair.agreed.contains(&(listener, api.api_key))
                    && !known::is_never_alike(listener, api.api_key)
                {
                    differences.insert(format!("no answer to {} on the {listener:?} is alike", api.api_key));
                }
            }
        }
    }
    println!("{} answers compared, with these known differences: {:#?}", pair.compared, pair.met);
    assert_no_differences(&Vec::from_iter(differences));
}

impl Pair {
    /// The versions that Klamm advertises and Kafka still has.
    fn served(&mut self, listener: Listener) -> Vec<ApiVersion> {
        let [ours, theirs] = self.sides.each_mut().map(|side| side.advertised(listener));
        let shared = ours.into_iter().map(|api| {
            let theirs = theirs.iter().find(|other| other.api_key == api.api_key);
            let theirs = theirs.unwrap_or_else(|| panic!("Kafka's {listener:?} has no {}", api.api_key));
            assert!(api.max_version <= theirs.max_version, "{api:?} is newer than Kafka's");
            klamm_requests::served(ApiVersion { min_version: api.min_version.max(theirs.min_version), ..api })
        });
        shared.collect()
    }

    /// Gives the kind and the story of the first difference that is not a known one.
    fn play(&mut self, episode: &Episode) -> Option<(String, String)> {
        self.played += 1;
        let (number, timestamp) = (self.played, now_ms() - 3_600_000);
        self.sides.iter_mut().for_each(|side| side.begin(number, timestamp));
        let (mut found, mut story) = (None, String::new());
        for step in &episode.steps {
            let (asked, [ours, theirs]) = self.take(step);
            let differences = answer::differences(&ours, &theirs);
            if differences.is_empty() {
                self.agreed.insert((step.listener, step.api.key));
            }
            if known::parts_unseen(step, &asked, &ours) && differences.is_empty() {
                break;
            }
            story += &format!("\n    {step}: {}", answer::show(&asked.request));
            let verdicts = differences.iter().map(|it| (it, self.judge(step, &asked, it)));
            match verdicts.max_by_key(|(_, verdict)| *verdict) {
                None | Some((_, Verdict::Harmless)) => continue,
                Some((_, Verdict::Parts)) => {}
                Some((Difference { path, ours, theirs }, Verdict::Unknown)) => {
                    let odd =
                        asked.oddities.iter().map(|it| format!("{}={}", it.path, answer::show(&it.value)));
                    let kind = format!("{} {path}: {ours}, and Kafka's is {theirs}", step.api.key);
                    found = Some((kind.clone(), format!("{kind}\n  odd: {}{story}", String::from_iter(odd))));
                }
            }
            break;
        }
        self.sides.iter_mut().for_each(|side| side.end());
        found
    }

    fn take(&mut self, step: &Step) -> (Asked, [Tree; 2]) {
        let [asked, _] = self.sides.each_mut().map(|side| side.send(step));
        self.compared += 1;
        (asked, Side::receive_both(&mut self.sides, step))
    }

    fn judge(&mut self, step: &Step, asked: &Asked, difference: &Difference) -> Verdict {
        let Some(known) = known::find(&Case { step, asked, difference }) else { return Verdict::Unknown };
        *self.met.entry(known.title).or_default() += 1;
        known.verdict
    }
}
