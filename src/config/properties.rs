//! The syntax of `java.util.Properties`, with line numbers.
//!
//! A clean file reads exactly as it does in Java. Beyond Java, a file may be UTF-8 or UTF-16, with or without
//! a byte order mark, and blanks may trail the backslash that continues an entry onto an indented line.

/// The entries of a properties file, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    entries: Vec<Property>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    /// As Java gives it, so with any trailing blanks.
    pub value: String,
    /// Where the entry starts, counted from 1.
    pub line: usize,
}

/// The one way in which a properties file can be malformed. It quotes nothing: the line may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: \\u must be followed by four hexadecimal digits; write a plain backslash as \\\\")]
pub struct SyntaxError {
    pub line: usize,
}

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

impl Properties {
    pub fn parse(bytes: &[u8]) -> Result<Self, SyntaxError> {
        let text = decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.split('\n').zip(1..).peekable();
        let mut entries = Vec::new();
        let mut logical = String::new();
        let (mut line, mut first_indent) = (0, 0);
        while let Some((natural, number)) = lines.next() {
            let mut content = natural.trim_start_matches(BLANKS);
            if logical.is_empty() {
                // Joining files leaves a byte order mark in the middle.
                content = content.trim_start_matches('\u{feff}').trim_start_matches(BLANKS);
                if content.is_empty() || content.starts_with(['#', '!']) {
                    continue;
                }
                (line, first_indent) = (number, indent(natural));
            }
            if lines.peek().is_some_and(|(next, _)| indent(next) > first_indent && indent(next) < next.len())
            {
                let tidy = content.trim_end_matches(BLANKS);
                content = if is_continued(tidy) { tidy } else { content };
            }
            let continued = is_continued(content);
            logical.push_str(&content[..content.len() - usize::from(continued)]);
            if !logical.is_empty() && (!continued || lines.peek().is_none()) {
                entries.push(split(&logical, line).ok_or(SyntaxError { line })?);
                logical.clear();
            }
        }
        Ok(Self { entries })
    }

    /// The value of the last entry with this key, without blanks around it.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.trim())
    }

    /// Every entry, including those that a later one replaces.
    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.entries.iter()
    }
}

/// A file that a person has saved: UTF-8, UTF-16 or Latin-1, with or without a byte order mark.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            // Line by line, so that one comment in Latin-1 does not garble a path in UTF-8.
            let mut text = String::with_capacity(rest.len());
            for line in rest.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
                match str::from_utf8(line) {
                    Ok(line) => text.push_str(line),
                    Err(_) => text.extend(line.iter().copied().map(char::from)),
                }
            }
            text
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(BLANKS).len()
}

fn is_continued(line: &str) -> bool {
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

fn split(logical: &str, line: usize) -> Option<Property> {
    let mut escaped = false;
    let key_end = logical.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || BLANKS.contains(&c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = logical.split_at(key_end.unwrap_or(logical.len()));
    let rest = rest.trim_start_matches(BLANKS);
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
    Some(Property { key: unescape(key)?, value: unescape(value)?, line })
}

fn unescape(text: &str) -> Option<String> {
    // UTF-16, because a character beyond the basic plane is written as two escapes.
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let plain = match c {
            '\\' => match chars.next() {
                Some('u') => {
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)?))?;
                    units.push(u16::try_from(unit).ok()?);
                    continue;
                }
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some(other) => other,
                None => break,
            },
            other => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}
