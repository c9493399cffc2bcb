use klamm_protocol::messages::ListTransactionsRequest;

use super::*;

#[test]
fn a_timeout_must_be_positive_and_within_the_limit() {
    let mut site = Site::at_level(2);
    let mut init = |timeout_ms| site.ask(|rules, turn| rules.init_producer(ID, timeout_ms, None, turn)).err();
    let refused = Some(Setback::Refused(ErrorCode::INVALID_TRANSACTION_TIMEOUT));
    assert_eq!([init(0), init(60_001), init(60_000)], [refused, refused, None]);
}

#[test]
fn an_idle_id_expires_but_not_one_whose_markers_are_due() {
    let mut site = Site::at_level(2);
    let first = site.init(None).unwrap();
    site.add(first, &[0]).unwrap();
    site.end(first, true, KeepsEpoch).unwrap();
    site.pass(700_000);
    site.write_markers();
    site.pass(599_000);
    assert!(site.stored().is_some());
    site.pass(100_000);
    assert!(site.stored().is_none());

    site.reload();
    assert_eq!(site.add(first, &[0]), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING.into()));
    assert_eq!(site.init(Some(first)), Ok(producer(2, 0)));
}

#[test]
fn a_listing_goes_by_every_filter() {
    let mut site = Site::at_level(2);
    let first = site.init(None).unwrap();
    site.add(first, &[0]).unwrap();
    let is_listed = |request| {
        let filter = Filter::new(request)?;
        Ok(!filter.match_some(&mut site.rules.list(&filter, site.now.wall_ms + 50)).is_empty())
    };
    let states =
        |name: &str| ListTransactionsRequest { state_filters: vec![name.into()], ..Default::default() };
    let ids =
        |id| ListTransactionsRequest { producer_id_filters: vec![ProducerId(id)], ..Default::default() };
    let age = |duration_filter| ListTransactionsRequest { duration_filter, ..Default::default() };
    let like = |it: &str| ListTransactionsRequest {
        transactional_id_pattern: Some(it.into()),
        ..Default::default()
    };
    assert_eq!([states("Ongoing"), ids(1), age(49), like("x|ord.*")].map(is_listed), [Ok(true); 4]);
    assert_eq!([states("Odd"), ids(2), age(50), like("ord")].map(is_listed), [Ok(false); 4]);
    assert_eq!([like("("), like("a)(b")].map(is_listed), [Err(ErrorCode::INVALID_REGULAR_EXPRESSION); 2]);
    assert_eq!(
        [states("Odd"), states("Dead")].map(|it| Filter::new(it).unwrap().unknown_states.len()),
        [1, 0]
    );
}
