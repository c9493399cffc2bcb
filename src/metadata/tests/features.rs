use klamm_protocol::records::metadata::RegisterBrokerRecord;

use super::*;
use crate::METADATA_VERSION;

#[test]
fn a_release_means_its_highest_level() {
    let level = |text| MetadataVersion::from_release(text).map(MetadataVersion::level);
    assert_eq!(["3.9", "4.0", "4.1", "4.2", "4.3"].map(level), [21, 25, 27, 29, 30].map(Some));
    assert_eq!(["4.0-IV1", "4.3.1"].map(level), [23, 30].map(Some));
    assert_eq!(["3.8", "4.4", "4", "", "4.0-IV9"].map(level), [None; 5]);
    assert_eq!(MetadataVersion::OLDEST.to_string(), "3.9-IV0");
}

#[test]
fn the_level_decides_the_version_of_a_record() {
    let versions = |level| {
        [RegisterBrokerRecord::default().into(), partition(1, 0).into(), change(1, 0).into()].map(|record| {
            MetadataRecord::decode(MetadataVersion::from_level(level).unwrap().encode(&record)).unwrap().1
        })
    };
    assert_eq!([21, 22, 23, 29, 30].map(versions), [[3, 1, 1], [3, 1, 1], [3, 2, 2], [3, 2, 2], [4, 2, 2]]);
}

#[test]
fn only_the_final_level_of_a_feature_counts() {
    let log = Log::of([
        level(METADATA_VERSION, 14),
        level("group.version", 1),
        level(METADATA_VERSION, 21),
        level("group.version", 0),
    ]);
    assert_eq!(log.image().features().check(), Ok(()));
    assert_eq!(log.image().features().finalized().collect::<Vec<_>>(), [(METADATA_VERSION, 21)]);
}

#[test]
fn an_unsupported_level_is_named_with_the_command_that_changes_it() {
    let log = Log::of([level(METADATA_VERSION, 20), level("share.version", 1), level("x; reboot", 1)]);
    assert_eq!(log.image().features().metadata_version(), None);
    let message = log.image().features().check().unwrap_err().to_string();
    for part in [
        "metadata.version=20 (supported: 21 to 30)",
        "kafka-features.sh --bootstrap-server HOST:PORT upgrade --feature metadata.version=21",
        "share.version=1 (supported: 0)",
        "disable --feature share.version --feature x__reboot",
    ] {
        assert!(message.contains(part), "{message}");
    }
}
