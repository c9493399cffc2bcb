//! Fetch sessions as a fetcher sees them.

use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::messages::{FetchPartition, FetchRequest, FetchTopic, ForgottenTopic};
use klamm_protocol::{ErrorCode, Offset};
use klamm_replication::{Answer, FetchPlan, FetchSessions};

fn request(session_id: i32, session_epoch: i32, partitions: &[i32]) -> FetchRequest {
    let partitions =
        partitions.iter().map(|&partition| FetchPartition { partition, ..Default::default() }).collect();
    let topics = vec![FetchTopic { topic: "t".into(), partitions, ..Default::default() }];
    FetchRequest { session_id, session_epoch, topics, ..Default::default() }
}

fn plan_at(
    sessions: &mut FetchSessions,
    request: &FetchRequest,
    seconds: u64,
) -> Result<FetchPlan, ErrorCode> {
    sessions.plan(request, 12, Instant::ORIGIN + Duration::from_secs(seconds), || 41)
}

fn plan(sessions: &mut FetchSessions, request: &FetchRequest) -> FetchPlan {
    plan_at(sessions, request, 0).unwrap()
}

fn order(plan: &FetchPlan) -> Vec<i32> {
    plan.partitions.iter().map(|(key, _)| key.partition).collect()
}

fn answer(
    sessions: &mut FetchSessions,
    plan: &FetchPlan,
    answers: &[Answer],
) -> Result<Vec<bool>, ErrorCode> {
    sessions.answer(plan.ticket, plan.partitions.iter().map(|(key, _)| key).zip(answers.iter().copied()))
}

fn served(has_records: bool, high_watermark: i64) -> Answer {
    Answer::Served { has_records, log_start: Offset(0), high_watermark: Offset(high_watermark) }
}

#[test]
fn an_incremental_reply_carries_only_news() {
    let mut sessions = FetchSessions::new(10);
    let full = plan(&mut sessions, &request(0, 0, &[0, 1, 2, 3]));
    assert_eq!(answer(&mut sessions, &full, &[served(false, 5); 4]), Ok(vec![true; 4]));
    let next = plan(&mut sessions, &request(full.ticket.session_id(), 1, &[]));
    let answers = [served(false, 5), served(false, 6), served(true, 5), Answer::Trouble];
    assert_eq!(answer(&mut sessions, &next, &answers), Ok(vec![false, true, true, true]));
    let last = plan(&mut sessions, &request(full.ticket.session_id(), 2, &[]));
    assert_eq!(order(&last), [0, 1, 3, 2], "the partition with records goes last");
    let answers = [served(false, 5), served(false, 6), served(false, 5), served(false, 5)];
    assert_eq!(
        answer(&mut sessions, &last, &answers),
        Ok(vec![false, false, true, false]),
        "an error's end is news"
    );
}

#[test]
fn a_partition_listed_twice_is_read_once() {
    assert_eq!(order(&plan(&mut FetchSessions::new(10), &request(0, -1, &[2, 1, 2]))), [2, 1]);
}

#[test]
fn a_session_refuses_another_epoch_or_another_way_to_name_topics() {
    let mut sessions = FetchSessions::new(10);
    let id = plan(&mut sessions, &request(0, 0, &[0])).ticket.session_id();
    let mut refusal =
        |id, epoch, version| sessions.plan(&request(id, epoch, &[]), version, Instant::ORIGIN, || 0).err();
    assert_eq!(refusal(id + 1, 1, 12), Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
    assert_eq!(refusal(id, 2, 12), Some(ErrorCode::INVALID_FETCH_SESSION_EPOCH));
    assert_eq!(refusal(id, 1, 13), Some(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR));
    assert_eq!(refusal(id, 1, 12), None);
}

#[test]
fn an_overtaken_request_does_not_use_up_the_news() {
    let mut sessions = FetchSessions::new(10);
    let id = plan(&mut sessions, &request(0, 0, &[0])).ticket.session_id();
    let (slow, quick) =
        (plan(&mut sessions, &request(id, 1, &[])), plan(&mut sessions, &request(id, 2, &[])));
    assert_eq!(
        answer(&mut sessions, &slow, &[served(false, 9)]),
        Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
    );
    assert_eq!(answer(&mut sessions, &quick, &[served(false, 9)]), Ok(vec![true]));
}

#[test]
fn forgetting_the_last_partition_ends_the_session() {
    let mut sessions = FetchSessions::new(10);
    let id = plan(&mut sessions, &request(0, 0, &[0])).ticket.session_id();
    let forgotten = vec![ForgottenTopic { topic: "t".into(), partitions: vec![0], ..Default::default() }];
    let emptied =
        plan(&mut sessions, &FetchRequest { forgotten_topics_data: forgotten, ..request(id, 1, &[]) });
    assert_eq!((emptied.ticket.session_id(), order(&emptied)), (0, vec![]));
    assert!(plan_at(&mut sessions, &request(id, 2, &[]), 0).is_err());
}

#[test]
fn a_full_cache_serves_without_a_session_until_one_goes_stale() {
    let mut sessions = FetchSessions::new(1);
    plan(&mut sessions, &request(0, 0, &[0]));
    let early = plan_at(&mut sessions, &request(0, 0, &[1]), 120).unwrap();
    assert_eq!((early.ticket.session_id(), order(&early)), (0, vec![1]));
    assert_ne!(plan_at(&mut sessions, &request(0, 0, &[1]), 121).unwrap().ticket.session_id(), 0);
}
