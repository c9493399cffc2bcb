//! What a steady writer has met with on one partition.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_protocol::ErrorCode;

use super::voice::Voice;

/// A gap between two acknowledgements that is worth a line of its own.
const STALL: Duration = Duration::from_secs(1);

/// A cluster that is left alone has made its topics well before this.
const LATE_CREATION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writes {
    created: Duration,
    acknowledged: i64,
    last_acknowledged: Duration,
    longest_gap: Duration,
    errors: BTreeMap<String, u64>,
    /// Since the last acknowledgement.
    was_refused: bool,
    was_ever_refused: bool,
}

impl Writes {
    pub fn since(creation: Duration) -> Self {
        Self { created: creation, last_acknowledged: creation, ..Self::default() }
    }

    /// Takes the answer to one write, and says what is news in it.
    pub fn hear(&mut self, at: Duration, error: Option<ErrorCode>, voice: &Voice) -> Option<String> {
        if let Some(code) = error {
            *self.errors.entry(code.to_string()).or_default() += 1;
            let is_news =
                code == ErrorCode::NOT_ENOUGH_REPLICAS && !std::mem::replace(&mut self.was_refused, true);
            self.was_ever_refused |= is_news;
            return is_news.then(|| "refuses writes with NOT_ENOUGH_REPLICAS".to_owned());
        }
        let gap = at - std::mem::replace(&mut self.last_acknowledged, at);
        self.acknowledged += 1;
        self.longest_gap = self.longest_gap.max(gap);
        let was_refused = std::mem::take(&mut self.was_refused);
        (gap >= STALL || was_refused).then(|| format!("takes writes again, after {}", voice.span(gap)))
    }

    pub fn count_unanswered(&mut self) {
        *self.errors.entry("no answer".to_owned()).or_default() += 1;
    }

    /// `cut_short` is when the run ended, if that was before writes were seen to work.
    pub fn summary(&self, cut_short: Option<Duration>, voice: &Voice) -> String {
        let open_gap = cut_short.map_or(Duration::ZERO, |end| end - self.last_acknowledged);
        let gap = voice.span(self.longest_gap.max(open_gap));
        let errors = match voice.is_exact() {
            true => Vec::from_iter(self.errors.iter().map(|(code, count)| format!("{count} with {code}")))
                .join(", "),
            // The other errors depend on which of two messages is the quicker.
            false if self.was_ever_refused => "some with NOT_ENOUGH_REPLICAS".to_owned(),
            false => String::new(),
        };
        let writes = if self.acknowledged == 0 {
            "no writes".to_owned()
        } else {
            voice.amount(self.acknowledged, "writes")
        };
        let failed = if errors.is_empty() { String::new() } else { format!("; it failed {errors}") };
        let late = (self.created >= LATE_CREATION)
            .then(|| format!("; it was created only after {}", voice.span(self.created)));
        format!("acknowledged {writes}, and the longest gap was {gap}{}{failed}", late.unwrap_or_default())
    }
}
