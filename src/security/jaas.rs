//! JAAS: the lines of `sasl.jaas.config`, and files of named sections.
//!
//! The text is full of passwords, so an error gives a line's number and what was expected, and no more.

use std::collections::BTreeMap;

use klamm_config::security::Mechanism;

const PACKAGE: &str = "org.apache.kafka.common.security.";
const PLAIN: &str = "plain.PlainLoginModule";
const SCRAM: &str = "scram.ScramLoginModule";
const OAUTHBEARER: &str = "oauthbearer.OAuthBearerLoginModule";
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// One login module with its options. It has no `Debug`, because they hold secrets.
#[derive(Clone)]
pub struct Module {
    class: String,
    pub options: BTreeMap<String, String>,
}

impl Module {
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn is_for(&self, mechanism: Mechanism) -> bool {
        self.class.strip_prefix(PACKAGE)
            == Some(match mechanism {
                Mechanism::Plain => PLAIN,
                Mechanism::ScramSha256 | Mechanism::ScramSha512 => SCRAM,
                Mechanism::OAuthBearer => OAUTHBEARER,
            })
    }

    /// Puts the value of a system property in place of each `${name}`, as Java does in a file and not in a line.
    pub fn expand(&mut self, property: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        for (key, value) in &mut self.options {
            let (mut expanded, mut rest) = (String::new(), value.as_str());
            while let Some((before, (name, after))) =
                rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
            {
                let found = match name {
                    "/" => Some("/".to_owned()),
                    _ if name.starts_with('{') => Some(format!("${{{name}}}")),
                    _ => property(name),
                };
                let missing = || format!("the option {key:?} has a ${{...}} for which KAFKA_OPTS has no -D");
                expanded.extend([before, &found.ok_or_else(missing)?]);
                rest = after;
            }
            *value = expanded + rest;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        if Mechanism::ALL.into_iter().any(|mechanism| self.is_for(mechanism)) {
            return Ok(());
        }
        let is_name = self.class.contains('.') && self.class.ends_with("Module");
        let shown =
            if is_name { format!("the login module {:?}", self.class) } else { "its login module".into() };
        let cause = if self.class.contains("Krb5") { "has no Kerberos" } else { "cannot load Java classes" };
        Err(format!(
            "Klamm {cause}, and lacks {shown}; it has {PLAIN}, {SCRAM} and {OAUTHBEARER} of {PACKAGE}*"
        ))
    }
}

/// The value of `sasl.jaas.config`.
pub fn parse_line(text: &str) -> Result<Module, String> {
    let mut scanner = Scanner { rest: text, line: 1 };
    let class = scanner.word("the name of a login module")?;
    let module = scanner.module(class)?;
    module.check()?;
    match scanner.next()? {
        None => Ok(module),
        Some(_) => Err("expected one login module, and nothing after its semicolon".to_owned()),
    }
}

/// The modules of the first of `wanted` that the file has a section for.
pub fn parse_file(text: &str, wanted: &[String]) -> Result<Vec<Module>, String> {
    let modules = section(text, wanted)?;
    modules.iter().try_for_each(Module::check)?;
    Ok(modules)
}

/// The same, whatever their classes.
pub fn section(text: &str, wanted: &[String]) -> Result<Vec<Module>, String> {
    let mut scanner = Scanner { rest: text, line: 1 };
    let mut sections = scanner.sections().map_err(|why| format!("line {}: {why}", scanner.line))?;
    let found = wanted.iter().find_map(|name| sections.remove(name));
    found.ok_or_else(|| {
        let is_near = |name: &&String| {
            wanted.iter().any(|it| strsim::osa_distance(&name.to_lowercase(), &it.to_lowercase()) <= 2)
        };
        let hint = sections.keys().find(is_near).map(|name| format!("; is {name:?} misspelt?"));
        format!("it has no section named {}{}", wanted.join(" or "), hint.unwrap_or_default())
    })
}

enum Token {
    /// With or without quotes.
    Word(String),
    Mark(char),
}

struct Scanner<'a> {
    rest: &'a str,
    line: usize,
}

impl Scanner<'_> {
    fn sections(&mut self) -> Result<BTreeMap<String, Vec<Module>>, String> {
        let mut sections = BTreeMap::new();
        while let Some(token) = self.next()? {
            let Token::Word(name) = token else { return Err("expected the name of a section".to_owned()) };
            self.mark('{', "an opening brace after the section's name")?;
            let mut modules = Vec::new();
            loop {
                match self.next()? {
                    Some(Token::Word(class)) => modules.push(self.module(class)?),
                    Some(Token::Mark('}')) => break,
                    _ => return Err("expected a login module or a closing brace".to_owned()),
                }
            }
            self.mark(';', "a semicolon after the closing brace")?;
            if sections.insert(name, modules).is_some() {
                return Err("an earlier section has the same name".to_owned());
            }
        }
        Ok(sections)
    }

    fn module(&mut self, class: String) -> Result<Module, String> {
        const FLAG: &str = "required, requisite, sufficient or optional after the login module's name";
        if !FLAGS.contains(&self.word(FLAG)?.to_ascii_lowercase().as_str()) {
            return Err(format!("expected {FLAG}"));
        }
        let mut options = BTreeMap::new();
        loop {
            let number = options.len() + 1;
            match self.next()? {
                Some(Token::Word(key)) => {
                    self.mark('=', &format!("an equals sign after the name of option {number}"))?;
                    options.insert(key, self.word(&format!("a value for option {number}"))?);
                }
                Some(Token::Mark(';')) => return Ok(Module { class, options }),
                _ => return Err("expected a semicolon after the login module's last option".to_owned()),
            }
        }
    }

    fn word(&mut self, expected: &str) -> Result<String, String> {
        match self.next()? {
            Some(Token::Word(word)) => Ok(word),
            _ => Err(format!("expected {expected}")),
        }
    }

    fn mark(&mut self, wanted: char, expected: &str) -> Result<(), String> {
        match self.next()? {
            Some(Token::Mark(mark)) if mark == wanted => Ok(()),
            _ => Err(format!("expected {expected}")),
        }
    }

    fn next(&mut self) -> Result<Option<Token>, String> {
        self.skip_blanks()?;
        let is_mark = |character| matches!(character, '{' | '}' | ';' | '=');
        Ok(Some(match self.rest.chars().next() {
            None => return Ok(None),
            Some(quote @ ('"' | '\'')) => Token::Word(self.quoted(quote)?),
            Some('“' | '”' | '‘' | '’') => {
                return Err("a value has curly quotes; use straight ones".to_owned());
            }
            Some(mark) if is_mark(mark) => {
                self.advance(1);
                Token::Mark(mark)
            }
            Some(_) => {
                let end =
                    self.rest.find(|it: char| is_mark(it) || it.is_whitespace() || matches!(it, '"' | '\''));
                Token::Word(self.advance(end.unwrap_or(self.rest.len())).to_owned())
            }
        }))
    }

    fn skip_blanks(&mut self) -> Result<(), String> {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            if self.rest.starts_with("//") {
                self.advance(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.advance(comment.find("*/").ok_or("a comment has no end")? + 4);
            } else if self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
                return Err("a line of JAAS goes on without a \\ at its end, so remove that".to_owned());
            } else if self.rest.starts_with('#') {
                return Err(
                    "a comment starts with // and not with #, and a value with # needs quotes".to_owned()
                );
            } else {
                return Ok(());
            }
        }
    }

    /// With the escapes of Java's `StreamTokenizer`.
    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let (mut text, mut characters) = (String::new(), self.rest[1..].chars());
        loop {
            let character = match characters.next() {
                None | Some('\n' | '\r') => return Err("a quoted value has no closing quote".to_owned()),
                Some(character) if character == quote => break,
                Some('\\') => unescape(&mut characters),
                Some(character) => character,
            };
            text.push(character);
        }
        self.advance(self.rest.len() - characters.as_str().len());
        Ok(text)
    }

    fn advance(&mut self, length: usize) -> &str {
        let passed;
        (passed, self.rest) = self.rest.split_at(length);
        self.line += passed.matches('\n').count();
        passed
    }
}

fn unescape(characters: &mut std::str::Chars<'_>) -> char {
    let text = characters.as_str();
    let most = if text.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
    let digits = text.bytes().take(most).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    if let Ok(code) = u8::from_str_radix(&text[..digits], 8) {
        *characters = text[digits..].chars();
        return code.into();
    }
    let letter = characters.next().unwrap_or('\\');
    "abfnrtv".find(letter).map_or(letter, |index| b"\x07\x08\x0c\n\r\t\x0b"[index].into())
}
