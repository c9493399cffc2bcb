//! A client's regular expression, in RE2's syntax. It must match the whole of a topic's name or of an id.
//!
//! `regex-lite` does the matching, in time linear in the name. Its syntax differs from RE2's at the edges: each has
//! forms that the other refuses or reads otherwise. So a pattern is first rewritten into what they share.
//! No group captures after that, or a match would take memory for every group in every state.

use std::fmt::Write;

use regex_lite::{Regex, RegexBuilder};

/// The bytes that a compiled pattern may take, each with how much dearer that can make a match.
const WEIGHTS: [(usize, usize); 3] = [(16 << 10, 1), (128 << 10, 8), (1 << 20, 64)];
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_REPEAT: u32 = 1000;
const MAX_DEPTH: u32 = 100;

type Parsed<T> = Result<T, &'static str>;

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    weight: usize,
}

impl Pattern {
    /// The error says what is wrong with `text`.
    pub fn for_topics(text: &str) -> Result<Self, String> {
        Self::new(text, true, &WEIGHTS)
    }

    /// An id can be long and hold any character. So its pattern must be smaller, and have no Unicode class.
    pub fn for_ids(text: &str) -> Result<Self, String> {
        Self::new(text, false, &WEIGHTS[..2])
    }

    fn new(text: &str, is_for_topics: bool, weights: &[(usize, usize)]) -> Result<Self, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err("it is longer than 1 MiB".to_owned());
        }
        let rewritten = Rewriter { rest: text, out: String::new(), is_for_topics }.rewrite()?;
        let mut problem = String::new();
        for &(bytes, weight) in weights {
            match RegexBuilder::new(&rewritten).size_limit(bytes).nest_limit(MAX_DEPTH).build() {
                Ok(regex) => return Ok(Self { regex, weight }),
                Err(error) => problem = error.to_string(),
            }
        }
        Err(problem)
    }

    /// The most that a match against `length` bytes can cost, in units of about a microsecond.
    pub fn cost(&self, length: usize) -> usize {
        self.weight * (length + 1)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name)
    }
}

/// What follows a backslash, or a single character.
enum Atom {
    Literal(char),
    /// Text that stands between brackets.
    Class(String),
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    is_for_topics: bool,
}

impl<'a> Rewriter<'a> {
    fn rewrite(mut self) -> Parsed<String> {
        let (mut depth, mut can_repeat) = (0_usize, false);
        while !self.rest.is_empty() {
            if let Some(operator) = self.repetition()? {
                if !std::mem::take(&mut can_repeat) {
                    return Err("a repetition operator has nothing to repeat");
                }
                self.out += operator;
                // Whether it is greedy makes no difference to a whole match.
                self.take("?");
            } else if self.take(r"\Q") {
                let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                quoted.chars().for_each(|c| self.put(Atom::Literal(c)));
                (self.rest, can_repeat) = (rest, can_repeat || !quoted.is_empty());
            } else if self.take("(") {
                depth += usize::from(self.open_group()?);
                can_repeat = false;
            } else if let Some(same) = self.take_any(&[")", "|", ".", "^", "$", r"\A", r"\z", r"\b", r"\B"]) {
                depth = depth.checked_sub(usize::from(same == ")")).ok_or("unexpected )")?;
                self.out += same;
                can_repeat = same != "|";
            } else {
                if self.take("[") {
                    self.class()?
                } else {
                    self.single()?
                }
                can_repeat = true;
            }
        }
        if depth == 0 { Ok(format!(r"\A(?:{})\z", self.out)) } else { Err("missing closing )") }
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_any(&mut self, prefixes: &[&'static str]) -> Option<&'static str> {
        prefixes.iter().copied().find(|prefix| self.take(prefix))
    }

    fn take_while(&mut self, most: usize, accepts: impl Fn(u8) -> bool) -> &'a str {
        let count = self.rest.bytes().take(most).take_while(|byte| byte.is_ascii() && accepts(*byte)).count();
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        chars.next().inspect(|_| self.rest = chars.as_str())
    }

    /// A brace that starts no count stands for itself.
    fn repetition(&mut self) -> Parsed<Option<&'a str>> {
        let start = self.rest;
        if !self.take("{") {
            return Ok(self.take_any(&["*", "+", "?"]));
        }
        let least = self.take_while(usize::MAX, |byte| byte.is_ascii_digit());
        let most =
            if self.take(",") { self.take_while(usize::MAX, |byte| byte.is_ascii_digit()) } else { "" };
        if least.is_empty() || !self.take("}") {
            self.rest = start;
            return Ok(None);
        }
        let is_allowed = |count: &str| count.is_empty() || count.parse().is_ok_and(|n: u32| n <= MAX_REPEAT);
        if !is_allowed(least) || !is_allowed(most) {
            return Err("a repeat count is above 1000");
        }
        Ok(Some(&start[..start.len() - self.rest.len()]))
    }

    /// False if the parenthesis only sets flags, and is closed already.
    fn open_group(&mut self) -> Parsed<bool> {
        const UNSUPPORTED: &str = "invalid or unsupported Perl syntax";
        let mut flags = "";
        if self.take_any(&["?P<", "?<"]).is_some() {
            let name = self.take_while(usize::MAX, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if name.is_empty() || !self.take(">") {
                return Err(UNSUPPORTED);
            }
        } else if self.take("?") {
            flags = self.take_while(usize::MAX, |byte| b"imsU-".contains(&byte));
            if self.take_any(&[":", ")"]).ok_or(UNSUPPORTED)? == ")" {
                self.out.extend(["(?", flags, ")"]);
                return Ok(false);
            }
        }
        self.out.extend(["(?", flags, ":"]);
        Ok(true)
    }

    fn single(&mut self) -> Parsed<()> {
        let atom = self.atom()?;
        self.out.push('[');
        self.put(atom);
        self.out.push(']');
        Ok(())
    }

    fn class(&mut self) -> Parsed<()> {
        let opening = if self.take("^") { "[^" } else { "[" };
        self.out += opening;
        // A bracket in the first place stands for itself.
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.take("]") {
            if let Some(name) = self.named_class()? {
                self.out.extend(["[:", name, ":]"]);
                continue;
            }
            let atom = self.atom()?;
            let may_start_range = matches!(atom, Atom::Literal(_)) && !self.rest.starts_with("-]");
            self.put(atom);
            if may_start_range && self.take("-") {
                let last @ Atom::Literal(_) = self.atom()? else {
                    return Err("invalid character class range");
                };
                self.out.push('-');
                self.put(last);
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn named_class(&mut self) -> Parsed<Option<&'a str>> {
        const NAMES: &str =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let start = self.rest;
        if self.take("[:") {
            let name = self.take_while(usize::MAX, |byte| byte.is_ascii_alphabetic() || byte == b'^');
            if self.take(":]") {
                let is_known = NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
                return if is_known { Ok(Some(name)) } else { Err("unknown character class") };
            }
        }
        self.rest = start;
        Ok(None)
    }

    fn atom(&mut self) -> Parsed<Atom> {
        const INVALID: &str = "invalid escape sequence";
        let first = self.next().ok_or("missing closing ]")?;
        if first != '\\' {
            return Ok(Atom::Literal(first));
        }
        let is_octal = |byte: u8| (b'0'..=b'7').contains(&byte);
        let number = |digits: &str, radix| {
            u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).map(Atom::Literal).ok_or(INVALID)
        };
        match self.take_while(3, is_octal) {
            "" => {}
            // Any other lone digit would refer back to a group.
            digits if digits == "0" || digits.len() > 1 => return number(digits, 8),
            _ => return Err(INVALID),
        }
        match self.next().ok_or("trailing backslash")? {
            class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W') => Ok(Atom::Class(format!("\\{class}"))),
            kind @ ('p' | 'P') if self.is_for_topics => self.unicode_class(kind == 'P'),
            'x' => {
                let is_braced = self.take("{");
                let digits = self.take_while(if is_braced { 8 } else { 2 }, |byte| byte.is_ascii_hexdigit());
                let is_whole = if is_braced { self.take("}") } else { digits.len() == 2 };
                if is_whole { number(digits, 16) } else { Err(INVALID) }
            }
            control @ ('a' | 'f' | 'n' | 'r' | 't' | 'v') => Ok(Atom::Class(format!("\\{control}"))),
            other if other.is_ascii_alphanumeric() => Err(INVALID),
            other => Ok(Atom::Literal(other)),
        }
    }

    /// Only what a topic's name can hold matters: ASCII letters, digits, `.`, `_` and `-`.
    fn unicode_class(&mut self, is_negated: bool) -> Parsed<Atom> {
        const UNKNOWN: &str = "a Unicode class is unknown, or has no character that a topic's name can have";
        const PARTS: [&str; 6] = ["A-Z", "a-z", "0-9", r"\.", "_", r"\-"];
        let is_braced = self.take("{");
        let is_negated = is_negated != (is_braced && self.take("^"));
        let name = self.take_while(if is_braced { usize::MAX } else { 1 }, |byte| byte.is_ascii_alphabetic());
        let has = match name {
            _ if is_braced && !self.take("}") => return Err(UNKNOWN),
            "Any" => 0..6,
            "L" | "Latin" => 0..2,
            "Lu" => 0..1,
            "Ll" => 1..2,
            "Common" => 2..6,
            "N" | "Nd" => 2..3,
            "P" => 3..6,
            "Po" => 3..4,
            "Pc" => 4..5,
            "Pd" => 5..6,
            _ => return Err(UNKNOWN),
        };
        let parts = PARTS.iter().enumerate().filter(|(place, _)| has.contains(place) != is_negated);
        // A class may not be empty, and no name has a NUL.
        Ok(Atom::Class(parts.map(|(_, part)| *part).chain([r"\x00"]).collect()))
    }

    fn put(&mut self, atom: Atom) {
        match atom {
            Atom::Literal(c) => {
                write!(self.out, r"\x{{{:x}}}", u32::from(c)).expect("a string takes any text")
            }
            Atom::Class(text) => self.out += &text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_as_re2_reads_it() {
        for (pattern, matched, unmatched) in [
            ("a|ab", "ab", "abc"),
            (r"orders\..*?", "orders.eu", "my-orders.eu"),
            (r"^\Qa.b\E-\d{1,2}$", "a.b-12", "axb-12"),
            (r"(?i)(?P<kind>log)s?", "LOGS", "blog"),
            (r"(?i:a)b", "Ab", "AB"),
            (r"[\w-.]+", "a-b.c", ""),
            (r"[^[:digit:]_-]\pL\p{^Lu}\PN", "aBc.", "aBC."),
            (r"[]a&&b[]", "a", "c"),
            (r"[+--]\x61\x{62}\143\_", "-abc_", ".abc_"),
            (r"a{,2}|b{2}|\<c", "bb", "a"),
        ] {
            let compiled = Pattern::for_topics(pattern).unwrap();
            assert!(compiled.matches(matched) && !compiled.matches(unmatched), "{pattern}");
        }
    }

    #[test]
    fn what_re2_refuses_is_refused() {
        let broken = r"[ [a ( a)(b * a** a|+ a{2}{3} a{1001} a{3,2} [z-a] [a-\d] \ (a)\1 \y \xZ (?=a) (?<!a) (?x)a
            [[:word:][:other:]] \p{Alpha} ((a{999}){999}){999}";
        for pattern in broken.split_whitespace().chain([&*("(".repeat(9000) + &")".repeat(9000))]) {
            assert!(Pattern::for_topics(pattern).is_err(), "{pattern:.40}");
        }
    }

    #[test]
    fn groups_capture_nothing_and_so_cost_no_memory() {
        let pattern = Pattern::for_ids(&("()".repeat(1500) + "(?P<name>é)")).unwrap();
        assert!(pattern.matches("é"));
        assert_eq!(pattern.regex.captures_len(), 1);
    }

    #[test]
    fn a_pattern_for_ids_is_smaller_and_has_no_class_that_holds_only_for_topics() {
        for pattern in [r"\pL", "(?:(?:.*){1000}){7}x"] {
            assert!(Pattern::for_topics(pattern).is_ok() && Pattern::for_ids(pattern).is_err(), "{pattern}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in r"[\\(){}\[\]|?*+^$:<>,.QEPpxiL0-9aé-]{0,16}") {
            let _ = Pattern::for_topics(&text).map(|pattern| pattern.matches("a-1"));
        }
    }
}
