//! Damage to a batch's offset or leader epoch, which no checksum covers.

use super::*;

/// The last byte of each.
const OFFSET: usize = 7;
const EPOCH: usize = 15;
const TO_MINUS_ONE: i8 = 0;

/// Epochs 2, 4 and 6, of which the second has one batch, and a cleaner's gap before offset 14.
async fn stopped_with_turns() -> Site {
    let site = Site::new(|config| config.index_interval_bytes = 300).await;
    let mut node = site.start().await;
    let batches = [in_epoch(2, 0..8), in_epoch(4, 8..9), in_epoch(6, 9..11), in_epoch(6, 14..30)];
    node.copy(batches.concat()).await.unwrap();
    node.stop().await;
    site
}

/// Gives the segment as it was.
fn hurt(site: &Site, nth: usize, (byte, change): (usize, i8)) -> Vec<u8> {
    let (sound, at) = (fs::read(site.file(0, "log")).unwrap(), nth * BATCH as usize + byte);
    edit(&site.file(0, "log"), |bytes| match change {
        TO_MINUS_ONE => bytes[at - 3..=at].fill(0xff),
        _ => bytes[at] = bytes[at].wrapping_add_signed(change),
    });
    sound
}

/// Copies to a new follower until the leader has no more or refuses, and gives the follower's segment too.
async fn catch_up(leader: &Node, batches_in_reply: u64) -> (Result<()>, Vec<u8>) {
    let site = Site::new(|_| {}).await;
    let mut follower = site.start().await;
    let outcome = async {
        loop {
            let (from, max_bytes) = (follower.log.end_offset(), (batches_in_reply * BATCH) as usize);
            let Some(range) = leader.log.read(from, Bound::LogEnd, max_bytes, true).await?.range else {
                return Ok(());
            };
            leader.log.vouch_for(&range, from, false).await?;
            let reply = range.read().await?;
            let size = follower.log.borne_out(&reply, LeaderEpoch(FETCH_EPOCH))?;
            assert_ne!(follower.copy(reply[..size].to_vec()).await?, 0);
        }
    };
    (outcome.await, fs::read(site.file(0, "log")).unwrap_or_default())
}

async fn assert_is_copied_as(leader: &Node, sound: &[u8]) {
    for batches in [1, 2, 3, 9, 12, 100] {
        let (outcome, copy) = catch_up(leader, batches).await;
        outcome.unwrap();
        assert!(copy == sound, "{batches} batches at a time");
    }
}

#[test]
fn true_gaps_and_epochs_are_copied_whatever_the_size_of_the_replies() {
    block_on(async {
        let site = stopped_with_turns().await;
        assert_is_copied_as(&site.start().await, &fs::read(site.file(0, "log")).unwrap()).await;
    });
}

#[test]
fn it_is_reported_and_never_copied_and_a_repair_loses_at_most_that_batch() {
    block_on(async {
        let changes = [1, 16, -2].map(|it| (OFFSET, it)).into_iter();
        let changes = changes.chain([-1, 1, 2, 64, TO_MINUS_ONE].map(|it| (EPOCH, it)));
        // The index points at some of these.
        for (nth, change) in changes.flat_map(|change| (3..6).map(move |nth| (nth, change))) {
            let (site, position) = (stopped_with_turns().await, nth * BATCH as usize);
            let sound = hurt(&site, nth, change);
            let leader = site.start().await;
            for batches in [1, 2, 100] {
                let (outcome, copy) = catch_up(&leader, batches).await;
                let error = outcome.unwrap_err().to_string();
                let place = format!("{} is corrupt at byte {position},", site.file(0, "log").display());
                assert!(error.starts_with(&place), "{change:?} in batch {nth}: {error}");
                assert!(copy == sound[..position]);
            }
            leader.stop().await;
            let excisions = site.lock().await.unwrap().repair("t-0").await.unwrap();
            let lost = usize::from(change.0 == OFFSET);
            assert_eq!(Vec::from_iter(excisions.iter().map(|it| it.from)), [Offset(nth as i64)][..lost]);
            let kept = [&sound[..position], &sound[position + lost * BATCH as usize..]].concat();
            assert_is_copied_as(&site.start().await, &kept).await;
        }
    });
}

#[test]
fn a_follower_takes_a_falling_epoch_only_if_it_lasts_or_is_the_leaders() {
    block_on(async {
        let log = stopped_with_turns().await.start().await.log;
        let take = |batches: &[Vec<u8>], leaders| log.borne_out(&batches.concat(), LeaderEpoch(leaders));
        assert_eq!(code(take(&[in_epoch(0, 30..31)], 6)), ErrorCode::CORRUPT_MESSAGE);
        assert_eq!(code(take(&[in_epoch(-1, 30..31), in_epoch(6, 31..33)], 6)), ErrorCode::CORRUPT_MESSAGE);
        assert_eq!(take(&[in_epoch(0, 30..31)], 0).unwrap() as u64, BATCH);
        assert_eq!(take(&[in_epoch(0, 30..32)], 7).unwrap() as u64, 2 * BATCH);
    });
}

#[test]
fn an_uncommitted_batch_that_is_out_of_place_has_to_come_twice() {
    block_on(async {
        let mut log = stopped_with_turns().await.start().await.log;
        let mut doubts = |batch: &[u8], high_watermark| log.doubts_reply(batch, Offset(high_watermark));
        let (next, after_gap) = (in_epoch(6, 30..31), in_epoch(6, 40..41));
        assert!(!doubts(&[], 30) && !doubts(&next, 30));
        assert!(!doubts(&after_gap, 41), "a cleaner's gap costs no second fetch");

        // The batch before it was written anew, and longer, while the reply was on its way.
        let overwritten = [b"babababa", &next[OFFSET + 1..]].concat();
        assert!(doubts(&overwritten, 30));
        assert!(doubts(&after_gap, 30), "each offset is doubted by itself");
        assert!(!doubts(&after_gap, 30), "a true gap is taken in the end");
        assert!(!doubts(&next, 30) && doubts(&after_gap, 30));
    });
}

#[test]
fn a_recovery_puts_an_epoch_right_and_keeps_the_history() {
    block_on(async {
        // The first batch, one in the middle, one alone in its epoch, and the last.
        for (nth, change) in [(0, 64), (3, -2), (3, 1), (8, -3), (8, 64), (8, TO_MINUS_ONE), (26, -6)] {
            let site = stopped_with_turns().await;
            let sound = hurt(&site, nth, (EPOCH, change));
            fs::remove_file(site.file(0, "index")).unwrap();
            let leader = site.start().await;
            assert!(fs::read(site.file(0, "log")).unwrap() == sound, "batch {nth} by {change}");
            assert_eq!(leader.log.end_offset_for_epoch(LeaderEpoch(4)), Some((LeaderEpoch(4), Offset(9))));
        }
    });
}

#[test]
fn a_recovery_puts_the_last_batch_back_where_the_log_ended() {
    block_on(async {
        for change in [1, 64, -1] {
            let site = stopped_with_turns().await;
            let sound = hurt(&site, 26, (OFFSET, change));
            assert_eq!(site.start().await.log.end_offset(), Offset(30));
            assert!(fs::read(site.file(0, "log")).unwrap() == sound);
        }
    });
}

#[test]
fn a_wrong_history_costs_no_batch() {
    block_on(async {
        for history in ["0\n1\n2 0\n", "0\n3\n2 0\n5 8\n6 9\n"] {
            let site = stopped_with_turns().await;
            let sound = fs::read(site.file(0, "log")).unwrap();
            fs::write(site.file(0, "log").with_file_name("leader-epoch-checkpoint"), history).unwrap();
            assert_eq!(site.lock().await.unwrap().repair("t-0").await.unwrap(), []);
            let mut leader = site.start().await;
            leader.log.assign_epoch(LeaderEpoch(7));
            assert_is_copied_as(&leader, &sound).await;

            let range = leader.log.read(Offset(8), Bound::LogEnd, 1, true).await.unwrap().range.unwrap();
            let to_one_that_is_stuck = leader.log.vouch_for(&range, Offset(8), true).await;
            assert!(to_one_that_is_stuck.unwrap_err().to_string().contains("leader-epoch-checkpoint"));
        }
    });
}

#[test]
fn a_risen_offset_among_a_cleaners_gaps_costs_only_its_batch() {
    block_on(async {
        // The third batch rises a little or far, or the fourth falls onto it.
        for (nth, change) in [(2, 32), (2, 4), (2, 100), (3, -3)] {
            let site = Site::new(|_| {}).await;
            let mut node = site.start().await;
            node.copy([0..2, 6..7, 9..11, 13..30].map(|offsets| in_epoch(2, offsets)).concat())
                .await
                .unwrap();
            node.stop().await;
            let (sound, position) = (hurt(&site, nth, (OFFSET, change)), nth * BATCH as usize);
            assert_eq!(site.start().await.log.end_offset(), Offset(30));
            site.start().await.stop().await;
            site.lock().await.unwrap().repair("t-0").await.unwrap();
            let kept = [&sound[..position], &sound[position + BATCH as usize..]].concat();
            assert!(fs::read(site.file(0, "log")).unwrap() == kept, "batch {nth} by {change}");
        }
    });
}

#[test]
fn a_history_is_confirmed_only_where_its_batches_agree() {
    block_on(async {
        for (history, disputed) in [
            ("3\n2 0\n4 8\n6 9", &[][..]),
            ("3\n2 0\n4 8\n5 9", &[4, 6]),
            ("3\n2 0\n4 5\n6 9", &[2, 4]),
            ("3\n2 0\n4 8\n6 10", &[4]),
            ("1\n2 0", &[2, 4, 6]),
        ] {
            let site = stopped_with_turns().await;
            let path = site.file(0, "log").with_file_name("leader-epoch-checkpoint");
            fs::write(path, format!("0\n{history}\n")).unwrap();
            let mut log = site.start().await.log;
            log.assign_epoch(LeaderEpoch(7));
            for epoch in [2, 4, 6] {
                let outcome = log.confirm_epoch(LeaderEpoch(epoch)).await;
                assert_eq!(outcome.is_err(), disputed.contains(&epoch), "{epoch} in {history:?}");
            }
        }
    });
}

#[test]
fn a_last_batch_that_is_newer_than_the_leader_is_named() {
    block_on(async {
        let site = stopped_with_turns().await;
        let log = site.start().await.log;
        log.confirm_age(LeaderEpoch(6)).await.unwrap();
        let error = log.confirm_age(LeaderEpoch(5)).await.unwrap_err().to_string();
        assert!(error.contains(&format!("is corrupt at byte {}, offset 29", 26 * BATCH)), "{error}");
    });
}

/// A crash can come between the saving of the history and that of the log start which it was trimmed to.
#[test]
fn a_history_that_begins_after_the_log_gets_its_earlier_epochs_back() {
    block_on(async {
        let site = stopped_with_turns().await;
        let path = site.file(0, "log").with_file_name("leader-epoch-checkpoint");
        let whole = fs::read(&path).unwrap();
        fs::write(&path, "0\n1\n6 20\n").unwrap();
        let node = site.start().await;
        assert_eq!(node.log.end_offset_for_epoch(LeaderEpoch(4)), Some((LeaderEpoch(4), Offset(9))));
        node.stop().await;
        assert_eq!(fs::read(&path).unwrap(), whole);
    });
}
