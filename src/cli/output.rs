//! Standard output and the log. Neither panics when its reader has gone, and no one's text can steer a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map_err(Failure::of_output),
    }
}

/// For a command that has no log.
pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Tells a person what is going on, apart from the result.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", safe(&text.to_string()));
}

/// Control characters, and those that turn the direction of writing.
fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with whatever could steer a terminal, or break a line, written as an escape.
pub fn safe(text: &str) -> Cow<'_, str> {
    escape(text, |character| character.escape_default().to_string())
}

/// One line of JSON that is as safe.
pub fn json_line(value: &Value) -> String {
    escape(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character))).into_owned() + "\n"
}

fn escape(text: &str, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|it| if steers_terminal(it) { spell(it) } else { it.to_string() }).collect()
}

/// Columns under their headings. With no rows it is empty.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| safe(&cell).into_owned()));
    let rows = Vec::from_iter([headings.map(str::to_owned)].into_iter().chain(rows));
    // One long cell does not push all the others aside.
    let widths: [usize; N] = std::array::from_fn(|nth| {
        rows.iter().map(|row| row[nth].chars().count()).filter(|&width| width <= 80).max().unwrap_or(0)
    });
    let mut text = String::new();
    for row in rows.iter().filter(|_| rows.len() > 1) {
        row.iter().zip(widths).for_each(|(cell, width)| _ = write!(text, "{cell:width$}  "));
        text.truncate(text.trim_end().len());
        text.push('\n');
    }
    text
}

/// As `1,2,3`, or `-` for none.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { "-".to_owned() } else { items.join(",") }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// In UTC, or as the number if it is no time.
pub fn time(epoch_ms: i64) -> String {
    match Timestamp::from_millisecond(epoch_ms) {
        Ok(time) if epoch_ms >= 0 => format!("{time:.3}"),
        _ => epoch_ms.to_string(),
    }
}

pub fn start_logging(level: Level, format: LogFormat) {
    klamm_server::set_log_level(level);
    // Its way to report a failed write is another write to standard error, which panics.
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let log = match format {
        LogFormat::Json => log.json().flatten_event(true).boxed(),
        // The default is colour unless NO_COLOR is set.
        LogFormat::Text if io::stderr().is_terminal() => log.with_target(false).boxed(),
        LogFormat::Text => log.with_target(false).with_ansi(false).boxed(),
    };
    tracing_subscriber::registry().with(log).with(filter_fn(klamm_server::is_logged)).init();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        let hostile = "a\x1b[2J\u{9b}\u{202e}\nä";
        assert_eq!(safe(hostile), r"a\u{1b}[2J\u{9b}\u{202e}\nä");
        let line = json_line(&json!(hostile));
        assert!(!line.trim_end().contains(steers_terminal));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), hostile);
    }
}
