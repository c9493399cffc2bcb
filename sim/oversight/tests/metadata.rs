//! Q4, snapshots, and M1-M3.

use std::sync::Arc;

use klamm_metadata::{Image, Replay};
use klamm_protocol::records::metadata::{
    AbortTransactionRecord, BeginTransactionRecord, MetadataRecord, NoOpRecord, ProducerIdsRecord,
    RemoveTopicRecord,
};
use klamm_protocol::{NodeId, Offset, ProducerId};
use klamm_raft::ControlRecord;
use klamm_server::Event;

use super::assert_breaks;
use super::story::{CONTROLLER, METADATA_LOG, Story, TOPIC, change, decision, opening, placed, rules};
use crate::ghost::Verdict;

fn story() -> Verdict<Story> {
    Story::with_partition(rules(&[CONTROLLER], 2))
}

fn image_of(records: &[MetadataRecord], offset: Offset) -> Arc<Image> {
    let mut replay = Replay::default();
    records.iter().for_each(|record| replay.apply(offset, record).unwrap());
    Arc::new(replay.image().clone())
}

fn records(story: &Story) -> Vec<MetadataRecord> {
    story.oversight.image().records().collect()
}

fn put_snapshot(story: &mut Story, end: Offset, records: &[MetadataRecord]) -> Verdict {
    let footer = ControlRecord::batch(&[ControlRecord::SnapshotFooter(Default::default())], 0);
    let bytes = [decision(records).to_bytes(), footer.to_bytes()].concat();
    story.put(CONTROLLER, &format!("/d/__cluster_metadata-0/{:020}-0000000001.checkpoint", end.0), &bytes)
}

#[test]
fn q4_nothing_rests_on_uncommitted_metadata() -> Verdict {
    let mut story = story()?;
    let end = story.oversight.metadata_end();
    story.show(CONTROLLER, Event::Answered(end - 1))?;
    story.store_metadata(CONTROLLER, placed(decision(&[NoOpRecord {}.into()]), 1, end.0))?;
    assert_breaks(story.show(CONTROLLER, Event::Answered(end)), "Q4", "sends a reply");
    assert_breaks(story.show(1, Event::Published(image_of(&records(&story), end))), "Q4", "not committed");
    assert_breaks(story.show(1, Event::ProducerIdIssued(ProducerId(0))), "Q4", "no committed block");
    Ok(())
}

#[test]
fn q4_only_a_freshly_elected_and_caught_up_controller_writes() -> Verdict {
    let mut story = story()?;
    assert_eq!(story.oversight.controller(), Some(NodeId(CONTROLLER)));
    let (image, end) = (story.oversight.image().clone(), story.oversight.metadata_end());
    let activated = Event::Activated { image, next_offset: end + 1 };
    story.restart(CONTROLLER);
    assert_breaks(story.show(CONTROLLER, activated.clone()), "Q4", "without a fresh win");
    story.enter(CONTROLLER, 2, CONTROLLER)?;
    story.store_metadata(CONTROLLER, opening(2, end.0))?;
    assert_breaks(story.show(CONTROLLER, activated), "Q4", "but its log in epoch 2 ends");
    assert_breaks(story.decide(&[NoOpRecord {}.into()]), "Q4", "was not activated");
    Ok(())
}

#[test]
fn q5_a_snapshot_ends_at_a_committed_boundary_outside_any_transaction() -> Verdict {
    let mut story = story()?;
    let (end, records) = (story.oversight.metadata_end(), records(&story));
    put_snapshot(&mut story, end, &records)?;
    assert_breaks(put_snapshot(&mut story, end - 1, &records), "Q5", "no committed batch");
    story.decide(&[BeginTransactionRecord { name: None }.into()])?;
    assert_breaks(put_snapshot(&mut story, end + 1, &records), "Q5", "within a metadata transaction");
    Ok(())
}

#[test]
fn q5_the_log_is_trimmed_only_up_to_a_snapshot() -> Verdict {
    let trim = |has_snapshot| {
        let mut story = story()?;
        let (end, records) = (story.oversight.metadata_end(), records(&story));
        if has_snapshot {
            put_snapshot(&mut story, end, &records)?;
        }
        story.put(CONTROLLER, &format!("/d/__cluster_metadata-0/{:020}.log", end.0), &[])?;
        story.remove(CONTROLLER, METADATA_LOG)
    };
    assert_breaks(trim(false), "Q5", "snapshots reach only 0");
    trim(true)
}

#[test]
fn m1_every_way_to_an_offset_gives_one_image() -> Verdict {
    let mut story = story()?;
    let (end, records) = (story.oversight.metadata_end(), records(&story));
    story.show(1, Event::Published(image_of(&records, end - 1)))?;
    assert_breaks(put_snapshot(&mut story, end, &records[1..]), "M1", "lacks FeatureLevel");
    story.decide(&[RemoveTopicRecord { topic_id: TOPIC }.into()])?;
    assert_breaks(story.show(1, Event::Published(image_of(&records, end))), "M1", "has Topic");
    Ok(())
}

#[test]
fn an_aborted_transaction_never_happened() -> Verdict {
    let mut story = story()?;
    story.decide(&[BeginTransactionRecord { name: None }.into(), change(Some(2), &[3], &[])])?;
    story.decide(&[AbortTransactionRecord { reason: None }.into()])?;
    assert_eq!(story.partition().leader, Some(NodeId(1)));
    Ok(())
}

#[test]
fn m2_broker_epochs_rise() -> Verdict {
    let mut story = story()?;
    story.restart(3);
    let MetadataRecord::RegisterBroker(mut record) = story.registration(3, None)? else { unreachable!() };
    record.broker_epoch = story.broker_epoch(3);
    assert_breaks(story.decide(&[record.into()]), "M2", "after it had epoch");
    Ok(())
}

#[test]
fn m2_a_dead_process_never_replaces_its_successor() -> Verdict {
    let mut story = story()?;
    story.fence(3, change(None, &[1, 2], &[]))?;
    story.restart(3);
    let MetadataRecord::RegisterBroker(mut late) = story.registration(3, None)? else { unreachable!() };
    story.restart(3);
    let successor = story.registration(3, None)?;
    story.decide(&[successor])?;
    late.broker_epoch.0 += 1;
    assert_breaks(story.decide(&[late.into()]), "M2", "in place of its successor");
    Ok(())
}

#[test]
fn m2_a_replica_takes_each_leader_epoch_once() -> Verdict {
    assert_breaks(story()?.assume_role(2), "M2", "goes from leader epoch");
    Ok(())
}

#[test]
fn m2_a_producer_id_is_issued_once() -> Verdict {
    let mut story = story()?;
    let (broker_id, broker_epoch) = (NodeId(1), story.broker_epoch(1));
    story.decide(&[
        ProducerIdsRecord { broker_id, broker_epoch, next_producer_id: ProducerId(1000) }.into()
    ])?;
    story.show(1, Event::ProducerIdIssued(ProducerId(5)))?;
    assert_breaks(story.show(2, Event::ProducerIdIssued(ProducerId(5))), "M2", "as 1 did before");
    Ok(())
}

#[test]
fn m3_the_eligible_are_remembered_and_elected() -> Verdict {
    let mut story = story()?;
    story.fence(3, change(None, &[1, 2], &[]))?;
    story.fence(2, change(None, &[1], &[2]))?;
    story.fence(1, change(Some(-1), &[], &[1, 2]))?;
    story.decide(&[story.fencing(2, false), change(Some(2), &[2], &[1])])?;
    story.assume_role(2)
}

#[test]
fn m3_a_fenced_broker_neither_leads_nor_stays_nor_joins() -> Verdict {
    let fenced = || {
        let mut story = story()?;
        story.fence(3, change(None, &[1, 2], &[])).map(|()| story)
    };
    assert_breaks(fenced()?.alter(&[1, 2, 3], &[]), "M3", "while it is fenced");
    assert_breaks(fenced()?.fence(1, change(Some(3), &[3], &[])), "M3", "is elected to lead t-0 while");
    assert_breaks(fenced()?.fence(1, change(None, &[1, 2], &[])), "M3", "which is not active");
    assert_breaks(fenced()?.fence(2, change(None, &[1, 2], &[])), "M3", "keeps Some(2)");
    Ok(())
}

#[test]
fn m3_the_elr_is_what_the_rules_give() -> Verdict {
    assert_breaks(story()?.alter(&[1, 2], &[3]), "M3", "has the minimum size");
    assert_breaks(story()?.alter(&[1], &[1, 2, 3]), "M3", "not disjoint");
    assert_breaks(story()?.alter(&[1], &[]), "M3", "where the rules give {2, 3}");
    let mut story = story()?;
    story.alter(&[1], &[2, 3])?;
    story.restart(2);
    assert_breaks(story.come_back(2, &[]), "M3", "where the rules give {3}");
    Ok(())
}

#[test]
fn m3_progress_counts_only_for_the_incarnation_that_made_it() -> Verdict {
    let rejoin = |fetches_again| {
        let mut story = story()?;
        story.restart(3);
        story.come_back(3, &[change(None, &[1, 2], &[])])?;
        if fetches_again {
            story.fetch((1, 0), 3, 2)?;
        }
        story.alter(&[1, 2, 3], &[])
    };
    assert_breaks(rejoin(false), "M3", "has not fetched");
    rejoin(true)
}

#[test]
fn m1_can_name_what_differs_without_the_writer_of_snapshots() -> Verdict {
    let mut records = records(&story()?);
    let before = image_of(&records, Offset(9));
    assert_eq!(before.part_unlike(&image_of(&records, Offset(9))), None);
    records.push(ProducerIdsRecord { next_producer_id: ProducerId(1000), ..Default::default() }.into());
    assert_eq!(before.part_unlike(&image_of(&records, Offset(9))), Some("next producer id"));
    Ok(())
}
