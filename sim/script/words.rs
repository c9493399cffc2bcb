//! Lines and words, and the values that a word can be.
//!
//! Letter case, blanks, line ends and encodings are dealt with here, so the rest sees only a clean file.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;

/// A mistake within a line.
#[derive(Debug)]
pub struct Slip(String);

pub type Reading<T = ()> = Result<T, Slip>;

/// A plain word, or `key=value`, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Word {
    text: String,
    /// Where the value starts: 0 in a plain word.
    start: usize,
}

pub struct Line {
    pub number: usize,
    words: Vec<Word>,
    /// How many have been read. The first says what kind of line it is, and counts as read.
    read: usize,
}

/// The lines that have any words.
pub fn lines(contents: &[u8]) -> Vec<Line> {
    let text = klamm_config::decode_text(contents).replace("\r\n", "\n").replace('\r', "\n");
    let lines = text.split('\n').zip(1..).map(|(line, number)| Line { number, words: split(line), read: 1 });
    lines.filter(|line| !line.words.is_empty()).collect()
}

fn split(line: &str) -> Vec<Word> {
    const JOINERS: [char; 3] = ['=', ',', ':'];
    // Byte order marks, a zero-width space, and the end-of-file mark of DOS.
    const INVISIBLE: [char; 3] = ['\u{feff}', '\u{200b}', '\x1a'];

    let content = line.split('#').next().unwrap_or_default().replace(INVISIBLE, "").to_lowercase();
    let mut words: Vec<String> = Vec::new();
    for piece in content.split_whitespace() {
        match words.last_mut() {
            Some(word) if word.ends_with(JOINERS) || piece.starts_with(JOINERS) => word.push_str(piece),
            _ => words.push(piece.to_owned()),
        }
    }
    words.into_iter().map(|text| Word { start: text.find('=').map_or(0, |at| at + 1), text }).collect()
}

impl Line {
    pub fn first(&self) -> &Word {
        &self.words[0]
    }

    pub fn begins_with(&self, keyword: &str) -> bool {
        self.first().text == keyword
    }

    /// The next word, whatever it is. `wanted` is for the message if there is none.
    pub fn any(&mut self, wanted: impl fmt::Display) -> Reading<Word> {
        let Some(word) = self.words.get(self.read).cloned() else {
            return Err(self.words[self.read - 1].name_slip(format_args!("expected {wanted} after this")));
        };
        self.read += 1;
        Ok(word)
    }

    /// The next word, which has no `=`.
    pub fn plain(&mut self, wanted: impl fmt::Display) -> Reading<Word> {
        let word = self.any(&wanted)?;
        if word.is_pair() { Err(word.name_slip(format_args!("expected {wanted}"))) } else { Ok(word) }
    }

    pub fn name<T: ValueEnum>(&mut self) -> Reading<T> {
        self.plain(listing(names::<T>().iter().map(|(name, _)| name)))?.name()
    }

    pub fn one_of<T: Clone>(&mut self, choices: &[(&str, T)]) -> Reading<T> {
        self.plain(listing(choices.iter().map(|(name, _)| name)))?.one_of(choices)
    }

    pub fn take_if(&mut self, wanted: impl Fn(&Word) -> bool) -> Option<Word> {
        let word = self.words.get(self.read).filter(|word| wanted(word))?.clone();
        self.read += 1;
        Some(word)
    }

    pub fn take(&mut self, keyword: &str) -> Option<Word> {
        self.take_if(|word| word.text == keyword)
    }

    /// The `key=value` words that come next.
    pub fn pairs(&mut self) -> Vec<Word> {
        std::iter::from_fn(|| self.take_if(Word::is_pair)).collect()
    }

    /// `usage` is the form of the whole line.
    pub fn end(&mut self, usage: &str) -> Reading {
        let surplus = self.take_if(|_| true);
        surplus
            .map_or(Ok(()), |word| Err(word.name_slip(format_args!("does not belong here; write {usage}"))))
    }
}

impl Word {
    pub fn is_pair(&self) -> bool {
        self.start > 0
    }

    /// All of a plain word.
    pub fn key(&self) -> &str {
        if self.is_pair() { &self.text[..self.start - 1] } else { &self.text }
    }

    /// All of a plain word.
    pub fn value(&self) -> &str {
        &self.text[self.start..]
    }

    pub fn slip(&self, advice: impl fmt::Display) -> Slip {
        Slip::about(&self.text, advice)
    }

    /// Leaves the value out: that of a key which is not understood may be a secret.
    pub fn name_slip(&self, advice: impl fmt::Display) -> Slip {
        Slip::about(self.key(), advice)
    }

    pub fn unknown_option(&self, known: &[&str]) -> Slip {
        self.name_slip(expected(self.key(), known))
    }

    pub fn number<T: FromStr + PartialOrd + fmt::Display>(&self, range: RangeInclusive<T>) -> Reading<T> {
        let number = self.value().parse().ok().filter(|number| range.contains(number));
        let (least, most) = range.into_inner();
        number.ok_or_else(|| self.slip(format_args!("expected a whole number from {least} to {most}")))
    }

    pub fn time(&self, most: Duration) -> Reading<Duration> {
        self.span(self.value(), most)
    }

    pub fn signed_ms(&self, most: Duration) -> Reading<i64> {
        let (sign, text) = self.value().strip_prefix('-').map_or((1, self.value()), |text| (-1, text));
        Ok(sign * self.span(text, most)?.as_millis() as i64)
    }

    fn span(&self, text: &str, most: Duration) -> Reading<Duration> {
        match milliseconds(text).map(Duration::from_millis) {
            Some(time) if time <= most => Ok(time),
            Some(_) => Err(self.slip(format_args!("expected at most {}", Time(most)))),
            None => Err(self.slip("expected a time with its unit and no blank, such as 250ms, 1.5s or 2m")),
        }
    }

    pub fn flag(&self) -> Reading<bool> {
        self.one_of(&[("true", true), ("false", false)])
    }

    pub fn name<T: ValueEnum>(&self) -> Reading<T> {
        let names = names::<T>();
        self.one_of(&Vec::from_iter(names.iter().map(|(name, value)| (name.as_str(), value.clone()))))
    }

    pub fn one_of<T: Clone>(&self, choices: &[(&str, T)]) -> Reading<T> {
        let choice = choices.iter().find(|(name, _)| *name == self.value()).map(|(_, choice)| choice.clone());
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        choice.ok_or_else(|| self.slip(expected(self.value(), &names)))
    }
}

/// Exact, and `None` for a fraction of a millisecond.
fn milliseconds(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (_, factor) = UNITS.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(u128::from(*factor))?;
    scaled.is_multiple_of(scale).then(|| (scaled / scale).try_into().unwrap_or(u64::MAX))
}

const UNITS: [(&str, u64); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// Displays in the largest unit that is exact.
#[derive(PartialEq)]
pub struct Time(pub Duration);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = self.0.as_millis() as u64;
        let exact = UNITS.into_iter().find(|&(_, factor)| ms >= factor && ms.is_multiple_of(factor));
        let (unit, factor) = exact.unwrap_or(("s", 1_000));
        write!(f, "{}{unit}", ms / factor)
    }
}

pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

fn names<T: ValueEnum>() -> Vec<(String, T)> {
    T::value_variants().iter().map(|value| (name_of(value), value.clone())).collect()
}

/// The choices, or the one that was probably meant.
pub fn expected(given: &str, choices: &[&str]) -> String {
    const MOST_SLIPS: usize = 2;

    let alike = choices.iter().filter(|choice| choice.len().abs_diff(given.len()) <= MOST_SLIPS);
    let nearest = alike.map(|choice| (strsim::osa_distance(given, choice), choice)).min();
    match nearest.filter(|&(slips, _)| slips <= MOST_SLIPS && 2 * slips < given.len()) {
        Some((_, choice)) => format!("did you mean {choice}?"),
        None if choices.is_empty() => "there is none to choose from".to_owned(),
        None => format!("expected {}", listing(choices)),
    }
}

/// `a, b or c`.
pub fn listing(items: impl IntoIterator<Item: ToString>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} or {last}", items.join(", ")) }
}

impl Slip {
    pub fn about(word: &str, advice: impl fmt::Display) -> Self {
        const MOST_CHARS: usize = 60;

        Self(match word.char_indices().nth(MOST_CHARS) {
            Some((end, _)) => format!("{:?}...: {advice}", &word[..end]),
            None => format!("{word:?}: {advice}"),
        })
    }
}

impl fmt::Display for Slip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
