//! Tells the operator of topic settings that are stored but have no effect.

use std::collections::BTreeMap;

use klamm_config::{NodeConfig, abridge};
use klamm_metadata::{Delta, Image, is_internal_topic};
use tracing::warn;

/// One line for all that users' topics have gained between two images. At a start, that is all they have.
pub(super) fn warn_of_new(before: &Image, after: &Image, delta: &Delta) {
    if let Some(warning) = ignored_topic_settings(before, after, delta.topic_configs.iter().copied()) {
        warn!("{warning}");
    }
}

pub(crate) fn ignored_topic_settings<'a>(
    before: &Image,
    after: &Image,
    topics: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let mut topics_by_setting = BTreeMap::<_, Vec<_>>::new();
    for topic in topics.filter(|topic| !is_internal_topic(topic)) {
        let [known, present] =
            [before, after].map(|image| NodeConfig::ignored_topic_overrides(image.topic_config(topic)));
        for setting in present.into_iter().filter(|setting| !known.contains(setting)) {
            topics_by_setting.entry(setting).or_default().push(topic);
        }
    }
    let parts = topics_by_setting
        .into_iter()
        .map(|(setting, topics)| format!("{} ({})", setting.escape_debug(), abridge(topics)));
    let list = Vec::from_iter(parts).join("; ");
    (!list.is_empty()).then(|| format!("Klamm accepts these topic settings but does not act on them: {list}"))
}
