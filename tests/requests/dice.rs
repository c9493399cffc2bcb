//! Choices from bytes. Once those are used up, each choice is the first.

use arbitrary::Unstructured;

pub(crate) struct Dice<'a>(Unstructured<'a>);

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.choose_index(count).expect("there is a choice")
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        self.0.bytes(count.min(self.0.len())).expect("they are there").to_vec()
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}
