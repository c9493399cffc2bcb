use klamm_metadata::{KRAFT_VERSION, METADATA_VERSION};

use super::*;

fn request(updates: &[(&str, i16, i8)]) -> UpdateFeaturesRequest {
    let updates = updates.iter().map(|&(name, max_version_level, upgrade_type)| FeatureUpdateKey {
        feature: name.into(),
        max_version_level,
        upgrade_type,
        allow_downgrade: false,
    });
    UpdateFeaturesRequest { feature_updates: updates.collect(), ..Default::default() }
}

impl Cluster {
    pub(super) fn update(&mut self, updates: &[(&str, i16, i8)]) -> UpdateFeaturesResponse {
        self.decide(|controller, turn| controller.update_features(&request(updates), turn))
    }

    /// Why an update is refused. It leaves no trace.
    fn objection(&mut self, updates: &[(&str, i16, i8)]) -> String {
        let (end, reply) = (self.log.end, self.update(updates));
        assert_eq!((reply.error_code, self.log.end), (ErrorCode::INVALID_UPDATE_VERSION, end));
        reply.error_message.unwrap()
    }
}

#[test]
fn an_upgrade_changes_the_records_that_follow_and_gives_the_cluster_one_min_isr() {
    let settings = [("min.insync.replicas", "2")];
    let mut cluster = Cluster::at(MetadataVersion::OLDEST, 1, &settings);
    cluster.create([topic("t", 1, 1)]);
    let last_version = |cluster: &Cluster| {
        MetadataRecord::decode(cluster.log.batches.last().unwrap().last().unwrap().clone()).unwrap().1
    };
    assert_eq!(last_version(&cluster), 1);
    assert!(cluster.objection(&[(ELR_VERSION, 1, UPGRADE)]).contains("4.0-IV1"));

    let both = [(ELR_VERSION, 1, UPGRADE), (METADATA_VERSION, 23, UPGRADE)];
    let trial = UpdateFeaturesRequest { validate_only: true, ..request(&both) };
    assert_eq!(cluster.decide(|controller, turn| controller.update_features(&trial, turn)).results.len(), 2);
    assert_eq!(cluster.image().features().level(METADATA_VERSION), 21);

    assert_eq!(cluster.update(&both).error_code, ErrorCode::NONE);
    assert!(cluster.image().features().has_elr());
    assert_eq!(cluster.image().broker_config(None)["min.insync.replicas"], "2");
    cluster.create([topic("u", 1, 1)]);
    assert_eq!(last_version(&cluster), 2);
}

#[test]
fn a_level_needs_every_registered_node() {
    let mut cluster = Cluster::at(MetadataVersion::OLDEST, 0, &[]);
    let mut old = registration(7, 1);
    old.features[0].max_supported_version = 27;
    cluster.register(&old);
    assert!(
        cluster.objection(&[(METADATA_VERSION, 28, UPGRADE)]).contains("broker 7 supports levels 21 to 27")
    );

    let older = ControllerRegistrationFeature {
        name: METADATA_VERSION.into(),
        min_supported_version: 7,
        max_supported_version: 25,
    };
    let older = ControllerRegistrationRequest {
        controller_id: NodeId(8),
        features: vec![older],
        ..Default::default()
    };
    cluster.decide(|controller, turn| controller.register_controller(&older, turn));
    assert!(cluster.objection(&[(METADATA_VERSION, 27, UPGRADE)]).contains("controller 8"));
    assert!(
        cluster.objection(&[(METADATA_VERSION, 25, UPGRADE), (ELR_VERSION, 1, UPGRADE)]).contains("0 to 0")
    );
    assert_eq!(cluster.update(&[(METADATA_VERSION, 25, UPGRADE)]).error_code, ErrorCode::NONE);
}

#[test]
fn a_level_waits_for_a_voter_that_has_not_registered() {
    let mut cluster = Cluster::at(MetadataVersion::OLDEST, 0, &[]);
    cluster.controller.set_voters(nodes(&[1, 9]));
    assert!(
        cluster.objection(&[(METADATA_VERSION, 22, UPGRADE)]).contains("controller 9 has not registered")
    );
}

#[test]
fn a_static_quorum_becomes_dynamic_through_the_quorums_own_records() {
    let (mut cluster, upgrade) = (Cluster::of(1), [(KRAFT_VERSION, 1, UPGRADE)]);
    cluster.controller.set_upgrade_obstacle(Some("voter 2 has not fetched".into()));
    assert!(cluster.objection(&upgrade).contains("voter 2 has not fetched"));
    assert!(!cluster.controller.take_kraft_upgrade());

    cluster.controller.set_upgrade_obstacle(None);
    cluster.log.follower.set_kraft_version(1);
    let end = cluster.log.end;
    assert_eq!((cluster.update(&upgrade).error_code, cluster.log.end), (ErrorCode::NONE, end));
    assert_eq!(
        [cluster.controller.take_kraft_upgrade(), cluster.controller.take_kraft_upgrade()],
        [true, false]
    );
    assert!(cluster.objection(&[(KRAFT_VERSION, 0, DOWNGRADE)]).contains("static again"));
}

#[test]
fn a_downgrade_must_be_asked_for_and_must_lose_nothing() {
    let mut cluster = Cluster::at(MetadataVersion::from_level(29).unwrap(), 1, &[]);
    for (update, reason) in [
        ((METADATA_VERSION, 25, UPGRADE), "ask for a downgrade"),
        ((METADATA_VERSION, 30, DOWNGRADE), "ask for an upgrade"),
        ((METADATA_VERSION, 22, 3), "metadata would be lost"),
        ((METADATA_VERSION, 31, UPGRADE), "supports levels 21 to 30"),
        ((METADATA_VERSION, 29, 0), "no upgrade type"),
        (("share.version", 1, UPGRADE), "supports levels 0 to 0"),
        (("nonsense", 1, UPGRADE), "no such feature"),
    ] {
        let message = cluster.objection(&[update]);
        assert!(message.contains(reason), "{message}");
    }
    assert_eq!(cluster.update(&[(METADATA_VERSION, 25, DOWNGRADE)]).error_code, ErrorCode::NONE);
    assert_eq!(cluster.image().features().level(METADATA_VERSION), 25);
}
