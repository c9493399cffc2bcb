//! How nodes, times and amounts are put: exactly, or so that chance has no part in the words.

use std::fmt::Write;
use std::time::Duration;

use klamm_protocol::NodeId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Exact,
    /// No times or counts, spans only roughly, and nodes as letters in the order in which they come up.
    Outline,
}

pub struct Voice {
    detail: Detail,
    /// The nodes that have come up.
    cast: Vec<NodeId>,
    text: String,
}

impl Voice {
    pub fn new(detail: Detail) -> Self {
        Self { detail, cast: Vec::new(), text: String::new() }
    }

    pub fn is_exact(&self) -> bool {
        self.detail == Detail::Exact
    }

    pub fn node(&mut self, id: NodeId) -> String {
        format!("node {}", self.label(id))
    }

    pub fn nodes(&mut self, ids: &[NodeId]) -> String {
        let mut labels: Vec<_> = ids.iter().map(|&id| self.label(id)).collect();
        labels.sort_by_key(|label| (label.len(), label.clone()));
        format!("{{{}}}", labels.join(", "))
    }

    fn label(&mut self, id: NodeId) -> String {
        if !self.cast.contains(&id) {
            self.cast.push(id);
        }
        let letter =
            ('A'..='Z').zip(&self.cast).find(|(_, other)| **other == id).filter(|_| !self.is_exact());
        letter.map_or_else(|| id.to_string(), |(letter, _)| letter.to_string())
    }

    /// The rough spans have Kafka's default timeouts well inside them: 2 s, 9 s and 30 s.
    pub fn span(&self, span: Duration) -> String {
        match span.as_secs() {
            _ if self.is_exact() => format!("{:.1} s", span.as_secs_f64()),
            0 => "under a second".to_owned(),
            1..5 => "1 to 5 s".to_owned(),
            5..15 => "5 to 15 s".to_owned(),
            15..60 => "15 to 60 s".to_owned(),
            60.. => "more than a minute".to_owned(),
        }
    }

    pub fn amount(&self, count: i64, things: &str) -> String {
        match count {
            _ if !self.is_exact() => things.to_owned(),
            1 => format!("1 {}", things.strip_suffix('s').unwrap_or(things)),
            _ => format!("{count} {things}"),
        }
    }

    pub fn event(&mut self, at: Duration, sentence: &str) {
        let _ = match self.detail {
            Detail::Exact => writeln!(self.text, "{:>7.2} s  {sentence}", at.as_secs_f64()),
            Detail::Outline => writeln!(self.text, "{sentence}"),
        };
    }

    pub fn section(&mut self, title: &str, lines: &[String]) {
        self.text.extend(["\n", title, "\n"]);
        lines.iter().for_each(|line| self.text.extend(["  ", line, "\n"]));
    }

    pub fn into_text(self) -> String {
        self.text
    }
}
