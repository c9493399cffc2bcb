//! Named streams of seeded randomness.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng as _, RngExt, SeedableRng};

/// Each purpose draws from a stream of its own, so that a change in one leaves the others alone.
#[derive(Clone, Debug)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    pub fn stream(seed: u64, purpose: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (seed, purpose).hash(&mut hasher);
        Self(Xoshiro256PlusPlus::seed_from_u64(hasher.finish()))
    }

    pub fn u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn range<T>(&mut self, range: RangeInclusive<T>) -> T
    where
        T: rand::distr::uniform::SampleUniform + PartialOrd,
    {
        self.0.random_range(range)
    }

    /// True once in `odds` times on average, and never if `odds` is 0.
    pub fn one_in(&mut self, odds: u32) -> bool {
        odds > 0 && self.range(1..=odds) == 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.range(0..=choices.len() - 1)].clone()
    }

    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.range(range))
    }
}
