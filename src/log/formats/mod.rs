//! The names and layouts of Kafka's small files.

pub(crate) mod checkpoint;
pub(crate) mod clean_marker;
pub(crate) mod meta_properties;
pub(crate) mod names;
pub(crate) mod partition_metadata;

/// The lines of a text file that say something, whichever editor saved it last.
fn lines(contents: &[u8]) -> Option<impl Iterator<Item = &str>> {
    let text = str::from_utf8(contents).ok()?.trim_start_matches('\u{feff}');
    Some(text.lines().map(str::trim).filter(|line| !line.is_empty()))
}
