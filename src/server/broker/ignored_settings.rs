//! Tells the operator of topic settings that are stored but have no effect.

use std::collections::BTreeMap;

use klamm_config::{NodeConfig, abridge};
use klamm_metadata::{Delta, Image, is_internal_topic};
use tracing::warn;

/// One line for all that users' topics have gained between two images. At a start, that is all they have.
pub(super) fn warn_of_new(before: &Image, after: &Image, delta: &Delta) {
    let mut topics_by_setting = BTreeMap::<_, Vec<_>>::new();
    for &topic in delta.topic_configs.iter().filter(|topic| !is_internal_topic(topic)) {
        let [known, present] =
            [before, after].map(|image| NodeConfig::ignored_topic_overrides(image.topic_config(topic)));
        for setting in present.into_iter().filter(|setting| !known.contains(setting)) {
            topics_by_setting.entry(setting).or_default().push(topic);
        }
    }
    let parts =
        topics_by_setting.into_iter().map(|(setting, topics)| format!("{setting} ({})", abridge(topics)));
    if let parts @ [_, ..] = &Vec::from_iter(parts)[..] {
        warn!("Klamm accepts these topic settings but does not act on them: {}", parts.join("; "));
    }
}
