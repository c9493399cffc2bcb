//! Checkpoint text: a version line, a count line, and then one entry on each line.

use std::fmt::{Display, Write};

const VERSION: &str = "0";

pub(crate) fn render(entries: impl IntoIterator<Item: Display>) -> String {
    let (mut count, mut body) = (0_usize, String::new());
    for entry in entries {
        count += 1;
        writeln!(body, "{entry}").expect("writing to a string cannot fail");
    }
    format!("{VERSION}\n{count}\n{body}")
}

/// `None` if anything is amiss, because a file that was cut short must not pass for a whole one.
pub(crate) fn parse<T>(contents: &[u8], entry: impl Fn(&[&str]) -> Option<T>) -> Option<Vec<T>> {
    let mut lines = super::lines(contents)?;
    if lines.next()? != VERSION {
        return None;
    }
    let count: usize = lines.next()?.parse().ok()?;
    let entries = lines.map(|line| entry(&line.split_whitespace().collect::<Vec<_>>()));
    entries.collect::<Option<Vec<_>>>().filter(|entries| entries.len() == count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(contents: &str) -> Option<Vec<String>> {
        parse(contents.as_bytes(), |words| Some(words.join("/")))
    }

    #[test]
    fn a_file_from_a_windows_editor_reads_like_a_clean_one() {
        assert_eq!(render(["a 1", "b 2"]), "0\n2\na 1\nb 2\n");
        assert_eq!(words("\u{feff}0 \r\n2\r\n\r\n a  1\r\nb\t2"), Some(vec!["a/1".into(), "b/2".into()]));
    }

    #[test]
    fn a_wrong_count_or_version_spoils_the_whole_file() {
        for contents in ["", "0\n", "0\n2\na 1\n", "0\n0\na 1\n", "1\n0\n", "0\n-1\n"] {
            assert_eq!(words(contents), None, "{contents:?}");
        }
    }
}
