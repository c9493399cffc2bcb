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
///
/// It ends before the value of another setting, which a lost line break has joined to it and which may be a secret.
pub(crate) fn quote(text: &str) -> String {
    const MAX_CHARS: usize = 300;
    let longest = text.char_indices().nth(MAX_CHARS).map_or(text.len(), |(end, _)| end);
    match joined_value(&text[..longest]).unwrap_or(longest) {
        end if end < text.len() => format!("{:?}...", &text[..end]),
        _ => format!("{text:?}"),
    }
}

/// Where the value begins, if `text` holds something like `a.name=value`.
fn joined_value(text: &str) -> Option<usize> {
    let ends_in_name =
        |at: &usize| text[..*at].trim_end().bytes().rev().take_while(is_in_name).any(|byte| byte == b'.');
    text.match_indices('=').map(|(at, _)| at).find(ends_in_name).map(|at| at + 1)
}

pub(crate) fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(byte)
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
