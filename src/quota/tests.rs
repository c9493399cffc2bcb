use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DescribeClientQuotasRequest, QuotaFilterComponent};

use crate::ledger::{ENTRY_BYTES, MAX_BYTES};
use crate::{Client, Kind, Ledger, Quota, Rate, Table, Usage, Window, describe};

const WINDOW: Window = Window { samples: 11, sample_length: Duration::from_secs(1) };
const ANN: Client<'_> = Client { user: "ann", id: "app" };

type Entity = Vec<(String, Option<String>)>;

/// From `user=ann,client-id`, where a type without a name is its default.
fn entity(text: &str) -> Entity {
    let part = |part: &str| match part.split_once('=') {
        Some((kind, name)) => (kind.to_owned(), Some(name.to_owned())),
        None => (part.to_owned(), None),
    };
    text.split(',').map(part).collect()
}

fn table(quotas: &[(&str, &str, f64)]) -> Table {
    let entities = Vec::from_iter(quotas.iter().map(|(text, ..)| entity(text)));
    entities.iter().zip(quotas).map(|(entity, &(_, key, value))| (entity, key, value)).collect()
}

fn quota(kind: Kind, key: &str, value: f64) -> Quota {
    table(&[("user", key, value)]).find(kind, ANN).unwrap()
}

fn at(millis: u64) -> Instant {
    Instant::after_origin(Duration::from_millis(millis))
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn the_most_specific_of_the_eight_entities_applies() {
    let order = [
        "user=ann,client-id=app",
        "user=ann,client-id",
        "user=ann",
        "user,client-id=app",
        "user,client-id",
        "user",
        "client-id=app",
        "client-id",
    ];
    let all = Vec::from_iter(order.into_iter().zip(1..).map(|(it, n)| (it, "producer_byte_rate", n.into())));
    for first in 0..=all.len() {
        let found = table(&all[first..]).find(Kind::Produce, ANN).map(|quota| quota.per_second);
        assert_eq!(found, all.get(first).map(|(.., value)| *value));
    }
}

#[test]
fn each_kind_is_looked_up_by_itself_and_other_entities_do_not_count() {
    let quotas = table(&[
        ("user=ann", "producer_byte_rate", 1.0),
        ("client-id", "consumer_byte_rate", 2.0),
        ("user=bob", "request_percentage", 3.0),
    ]);
    let found = [Kind::Produce, Kind::Fetch, Kind::Request].map(|kind| quotas.find(kind, ANN));
    assert_eq!(found.map(|quota| Some(quota?.per_second)), [Some(1.0), Some(2.0), None]);
    let strange =
        [("ip", "producer_byte_rate", 1.0), ("user", "producer_byte_rate", f64::NAN), ("user", "x", 1.0)];
    assert!(table(&strange).is_empty());
}

#[test]
fn clients_share_a_quota_if_they_agree_on_what_its_entity_mentions() {
    let others = [Client { user: "ann", id: "other" }, Client { user: "bob", id: "app" }];
    for (entity, shared) in
        [("user", [true, false]), ("client-id", [false, true]), ("user,client-id", [false; 2])]
    {
        let (quotas, mut usage) = (table(&[(entity, "producer_byte_rate", 100.0)]), Usage::new(WINDOW));
        let mut charge =
            |client, amount| usage.charge(&quotas.find(Kind::Produce, client).unwrap(), amount, at(0));
        charge(ANN, 5000.0);
        assert_eq!(others.map(|client| !charge(client, 1.0).is_zero()), shared, "{entity}");
    }
}

#[test]
fn a_quiet_client_may_send_ten_samples_at_once_and_then_pauses_for_its_excess() {
    let (quota, mut usage) = (quota(Kind::Produce, "producer_byte_rate", 100.0), Usage::new(WINDOW));
    assert_eq!(usage.charge(&quota, 1000.0, at(0)), Duration::ZERO);
    assert_eq!(usage.charge(&quota, 350.0, at(500)), seconds(3));
    // Whole samples that have passed count as the quiet ones did before.
    assert_eq!(usage.charge(&quota, 0.0, at(3500)), seconds(3));
    assert_eq!(usage.charge(&quota, 1000.0, at(20_000)), Duration::ZERO);
}

#[test]
fn a_client_that_sends_whenever_it_may_gets_its_rate() {
    let (quota, mut usage) = (quota(Kind::Produce, "producer_byte_rate", 1000.0), Usage::new(WINDOW));
    let (mut now, mut sent) = (at(0), 0.0);
    while now < at(1_000_000) {
        now += usage.charge(&quota, 100.0, now).max(Duration::from_millis(1));
        sent += 100.0;
    }
    assert!((950_000.0..1_100_000.0).contains(&sent), "{sent}");
}

#[test]
fn what_is_withheld_is_not_charged_and_a_huge_batch_still_gets_through() {
    let (quota, mut usage) = (quota(Kind::Fetch, "consumer_byte_rate", 100.0), Usage::new(WINDOW));
    assert_eq!(usage.grant(&quota, 900.0, at(0)), Ok(Duration::ZERO));
    assert_eq!(usage.grant(&quota, 300.0, at(0)), Err(seconds(2)));
    assert_eq!(usage.grant(&quota, 100.0, at(0)), Ok(Duration::ZERO));
    assert_eq!(usage.grant(&quota, 5000.0, at(0)), Ok(seconds(50)));
    assert_eq!(usage.grant(&quota, 5000.0, at(0)), Err(seconds(50)));
}

#[test]
fn thread_time_is_a_percentage_and_its_pause_is_at_most_one_sample() {
    let (quota, mut usage) = (quota(Kind::Request, "request_percentage", 50.0), Usage::new(WINDOW));
    assert_eq!(usage.charge(&quota, 5.25, at(0)), Duration::from_millis(500));
    assert_eq!(usage.charge(&quota, 60.0, at(0)), seconds(1));
}

#[test]
fn extreme_quotas_give_a_pause_that_a_reply_can_hold() {
    let longest = Duration::from_millis(i32::MAX as u64);
    for (value, pause) in [(0.0, longest), (1e-300, longest), (f64::INFINITY, Duration::ZERO)] {
        let (quota, mut usage) =
            (quota(Kind::Mutation, "controller_mutation_rate", value), Usage::new(WINDOW));
        assert_eq!([usage.spend(&quota, 1.0, at(0)), usage.charge(&quota, 1.0, at(0))], [pause; 2]);
    }
}

#[test]
fn mutations_may_overdraw_their_bucket_which_refills_no_further_than_full() {
    let (quota, mut usage) = (quota(Kind::Mutation, "controller_mutation_rate", 2.0), Usage::new(WINDOW));
    assert_eq!(usage.balance(&quota, at(0)), 22.0);
    assert_eq!(usage.spend(&quota, 122.0, at(0)), seconds(50));
    assert_eq!(usage.balance(&quota, at(40_000)), -20.0);
    assert_eq!(usage.balance(&quota, at(500_000)), 22.0);
}

#[test]
fn a_full_ledger_gives_newcomers_one_meter_until_the_idle_have_expired() {
    let (mut ledger, key_bytes) = (Ledger::<u32, Rate>::default(), MAX_BYTES / 4 - ENTRY_BYTES);
    (0..10).for_each(|key| ledger.meter(&key, key_bytes, at(0)).record(10.0, WINDOW, at(0)));
    assert_eq!(ledger.count(), 4);
    let mut excess = |key| ledger.meter(&key, key_bytes, at(0)).excess(0.0, 1.0, WINDOW, at(0));
    assert_eq!([excess(0), excess(99)], [Duration::ZERO, seconds(50)]);
    ledger.meter(&99, key_bytes, at(11_000));
    assert_eq!(ledger.count(), 1);
}

#[test]
fn a_filter_matches_names_defaults_or_both_and_strictly_nothing_more() {
    let entities = ["user=ann", "user", "user=ann,client-id=app", "client-id=app", "ip=::1"].map(entity);
    let found = |filter: &[(&str, i8, Option<&str>)], strict| {
        let components = filter.iter().map(|&(kind, match_type, name)| QuotaFilterComponent {
            entity_type: kind.to_owned(),
            match_type,
            r#match: name.map(str::to_owned),
        });
        let request = DescribeClientQuotasRequest { components: components.collect(), strict };
        let stored = entities.iter().zip(0..).map(|(entity, number)| (entity, "key", f64::from(number)));
        let entries = describe(&request, stored).map_err(|refusal| refusal.code)?;
        let mut numbers = Vec::from_iter(entries.iter().map(|entry| entry.values[0].value as u8));
        numbers.sort_unstable();
        Ok(numbers)
    };
    assert_eq!(found(&[], false), Ok(vec![0, 1, 2, 3, 4]));
    assert_eq!(found(&[], true), Ok(vec![]));
    assert_eq!(found(&[("user", 0, Some("ann"))], false), Ok(vec![0, 2]));
    assert_eq!(found(&[("user", 1, None)], false), Ok(vec![1]));
    assert_eq!(found(&[("user", 2, None)], true), Ok(vec![0, 1]));
    assert_eq!(found(&[("group", 2, None)], true), Err(ErrorCode::UNSUPPORTED_VERSION));
    let bad: [&[_]; 5] = [
        &[("user", 2, None), ("user", 1, None)],
        &[("user", 2, None), ("ip", 2, None)],
        &[("user", 0, None)],
        &[("user", 1, Some("ann"))],
        &[("user", 3, None)],
    ];
    for filter in bad {
        assert_eq!(found(filter, false), Err(ErrorCode::INVALID_REQUEST), "{filter:?}");
    }
}
