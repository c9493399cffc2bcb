//! `ssl.principal.mapping.rules` (KIP-371): from a certificate's subject to a user's name.
//!
//! A rule is `DEFAULT` or `RULE:pattern/replacement/[L|U]`, and the first whose pattern matches the whole subject
//! decides. A name has to come out exactly as in Java, or an ACL would apply to somebody else.

use regex_lite::{Captures, Regex, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 1 << 20;

pub struct PrincipalRules(Vec<Rule>);

enum Rule {
    Default,
    Replace { whole: Regex, part: Regex, replacement: String, case: Option<char> },
}

impl PrincipalRules {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let number = rules.len() + 1;
            let (rule, after) = Rule::parse(rest).map_err(|why| format!("rule {number} {why}"))?;
            rules.push(rule);
            let after = after.trim_start();
            rest = match after.strip_prefix(',') {
                Some(next) => next.trim_start(),
                None if after.is_empty() => after,
                None => return Err(format!("rule {number} is not followed by a comma")),
            };
        }
        Ok(Self(rules))
    }

    /// `None` if no rule matches.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Replace { whole, part, replacement, case } => whole.is_match(subject).then(|| {
                let name = replace_all(part, subject, replacement);
                match case {
                    Some('L') => name.to_lowercase(),
                    Some(_) => name.to_uppercase(),
                    None => name,
                }
            }),
        })
    }
}

impl Rule {
    fn parse(text: &str) -> Result<(Self, &str), String> {
        const FORM: &str = "is neither DEFAULT nor of the form RULE:pattern/replacement/[L|U]";
        if let Some(rest) = text.strip_prefix("DEFAULT") {
            return Ok((Self::Default, rest));
        }
        let (pattern, rest) = text.strip_prefix("RULE:").and_then(up_to_slash).ok_or(FORM)?;
        let (replacement, rest) = up_to_slash(rest).ok_or(FORM)?;
        let case = rest.chars().next().filter(|letter| matches!(letter, 'L' | 'U'));
        let compile = |pattern: &str| {
            let built = RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
            built.map_err(|error| format!("has a pattern that cannot be used: {error}"))
        };
        let (part, whole) = (compile(pattern)?, compile(&format!("^(?:{pattern})$"))?);
        let rule = Self::Replace { whole, part, replacement: replacement.to_owned(), case };
        Ok((rule, &rest[case.map_or(0, char::len_utf8)..]))
    }
}

/// Splits at the first slash that has no backslash before it.
fn up_to_slash(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '/' => return Some((&text[..at], &text[at + 1..])),
            '\\' => drop(characters.next()),
            _ => {}
        }
    }
    None
}

/// Java also finds an empty match straight after another, so `(.*)` matches twice.
fn replace_all(pattern: &Regex, subject: &str, replacement: &str) -> String {
    let (mut name, mut copied, mut from) = (String::new(), 0, Some(0));
    while let Some(groups) = from.and_then(|from| pattern.captures_at(subject, from)) {
        let Some(found) = groups.get(0) else { break };
        name.push_str(&subject[copied..found.start()]);
        expand(replacement, &groups, &mut name);
        copied = found.end();
        from = match found.is_empty() {
            true => subject[copied..].chars().next().map(|next| copied + next.len_utf8()),
            false => Some(copied),
        };
    }
    name + &subject[copied..]
}

/// `$1` is a group, with as many digits as name one. A reference to no group stays as it is.
fn expand(mut replacement: &str, groups: &Captures<'_>, name: &mut String) {
    while let Some(first) = replacement.chars().next() {
        replacement = &replacement[first.len_utf8()..];
        let (group, length) = match (first, replacement.chars().next()) {
            ('\\', Some(escaped)) => (Some(&replacement[..escaped.len_utf8()]), escaped.len_utf8()),
            ('$', Some('{')) => match replacement[1..].split_once('}') {
                Some((label, _)) => (groups.name(label).map(|it| it.as_str()), label.len() + 2),
                None => (Some("$"), 0),
            },
            ('$', _) => {
                let digits = replacement.bytes().take_while(u8::is_ascii_digit).take(9).count();
                let numbers = (1..=digits)
                    .rev()
                    .filter_map(|length| Some((replacement[..length].parse().ok()?, length)));
                match numbers.into_iter().find(|&(number, _)| number < groups.len()) {
                    Some((number, length)) => (groups.get(number).map(|it| it.as_str()), length),
                    None => (Some("$"), 0),
                }
            }
            _ => {
                name.push(first);
                continue;
            }
        };
        name.push_str(group.unwrap_or_default());
        replacement = &replacement[length..];
    }
}
