//! G4: a load comes to the same group whatever a cleaner does to the log meanwhile.
//!
//! A real load and a real cleaning seldom meet, and few meetings remove a record that matters. So the coordinator's
//! own replay is also given, outside any node, what such a load would have read of this run's records.

use std::collections::BTreeMap;

use bytes::Bytes;
use klamm_group::{Coordinator, Record, Settings, Topics};
use klamm_protocol::TopicId;
use klamm_protocol::messages::OffsetFetchRequestGroup;

use crate::ghost::{Verdict, Violation, require};

/// A key and its value.
pub type Stored = (Bytes, Option<Bytes>);

/// A load is overtaken at so many places, evenly spread.
const PLACES: usize = 4;

pub fn check_loads(group: &str, records: &[Stored], names: &Names) -> Verdict {
    let whole = load(group, records.iter(), names)?;
    let check = |records: Vec<&Stored>, read: usize| {
        let loaded = load(group, records.into_iter(), names)?;
        require!(
            "G4",
            loaded == whole,
            "a load of {group} that a cleaner overtakes after {read} records gives {loaded}, not {whole}"
        );
        Ok(())
    };
    // Tombstones go only while nothing is being loaded.
    check(overtaken(records, 0).filter(|(_, value)| value.is_some()).collect(), 0)?;
    let mut places = (0..PLACES).map(|nth| records.len() * nth / PLACES);
    places.try_for_each(|read| check(overtaken(records, read).collect(), read))
}

/// The first `read` records as they were written, and of the others only the last of each key.
pub(super) fn overtaken(records: &[Stored], read: usize) -> impl Iterator<Item = &Stored> {
    let last: BTreeMap<_, _> =
        records.iter().enumerate().skip(read).map(|(at, (key, _))| (key, at)).collect();
    let kept = records.iter().enumerate().filter(move |(at, (key, _))| *at < read || last[key] == *at);
    kept.map(|(_, record)| record)
}

/// All that clients can learn of the loaded group.
fn load<'a>(group: &str, records: impl Iterator<Item = &'a Stored>, names: &Names) -> Verdict<String> {
    let mut coordinator = Coordinator::new(Settings::default());
    for (key, value) in records {
        let record = Record::decode(key.clone(), value.clone()).ok().flatten();
        let unreadable = || Violation::new("G4", format!("a load cannot read a record of {group}: {key:?}"));
        coordinator.replay(record.ok_or_else(unreadable)?, None);
    }
    let all = OffsetFetchRequestGroup { group_id: group.into(), topics: None, ..Default::default() };
    let (consumers, classic, offsets) = (
        coordinator.describe_consumer_group(group, names).ok(),
        coordinator.describe(group, 0).members,
        coordinator.fetch_offsets(&all, false, names),
    );
    Ok(format!("{consumers:?}, {classic:?} and {offsets:?}"))
}

/// Every topic that the run has had. A description asks only for names and ids.
pub struct Names(pub BTreeMap<TopicId, String>);

impl Topics for Names {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        self.0.iter().find(|(_, known)| *known == name).map(|(id, _)| *id)
    }

    fn name_of(&self, id: TopicId) -> Option<&str> {
        self.0.get(&id).map(String::as_str)
    }

    fn partition_count(&self, _: TopicId) -> i32 {
        0
    }

    fn racks(&self, _: TopicId, _: i32) -> Vec<&str> {
        Vec::new()
    }

    fn names_from(&self, _: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(std::iter::empty())
    }

    fn version(&self) -> i64 {
        0
    }

    fn names_version(&self) -> u64 {
        0
    }
}
