//! Why a configuration is refused.

/// Everything found wrong with a configuration, one problem to a line. Each names the place, the setting,
/// the value unless it is a secret, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", problems.join("\n"))]
pub struct ConfigError {
    problems: Vec<String>,
}

impl ConfigError {
    pub(crate) fn new(problem: String) -> Self {
        Self { problems: vec![problem] }
    }

    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(crate) fn and(mut self, more: Vec<String>) -> Self {
        self.problems.extend(more);
        self
    }

    /// Fails if there is any problem.
    pub(crate) fn check(problems: Vec<String>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self { problems }) }
    }
}

/// Outside text for a message: quoted, escaped, and short enough for a protocol string.
pub(crate) fn quote(text: &str) -> String {
    const MAX_CHARS: usize = 300;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A list for a message, which stays short however many items there are.
pub fn abridge(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    const NAMED: usize = 10;
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(NAMED).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
