//! `partition.metadata`: which life of a topic a folder belongs to (KIP-516).

use klamm_protocol::TopicId;

use super::names::PARTITION_METADATA;
use crate::error::if_present;
use crate::files::Folder;
use crate::{Error, Result};

pub(crate) fn render(topic_id: TopicId) -> String {
    format!("version: 0\ntopic_id: {topic_id}")
}

/// `None` if the file is missing or empty, which is what an interrupted creation leaves.
pub(crate) async fn read(folder: &Folder) -> Result<Option<TopicId>> {
    let path = folder.path_of(PARTITION_METADATA);
    let contents = if_present(folder.disk().read(&path).await)?.unwrap_or_default();
    if contents.is_empty() {
        return Ok(None);
    }
    let problem = "is malformed: it should have the two lines `version: 0` and `topic_id: <the topic's id>`";
    parse(&contents).map(Some).ok_or_else(|| Error::unusable(path, problem))
}

fn parse(contents: &[u8]) -> Option<TopicId> {
    let mut lines = super::lines(contents)?;
    let mut field = |key| {
        let (name, value) = lines.next()?.split_once(':')?;
        (name.trim() == key).then_some(value.trim())
    };
    field("version").filter(|&version| version == "0")?;
    field("topic_id")?.parse::<TopicId>().ok()?.known()
}
