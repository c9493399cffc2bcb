use klamm_protocol::batch::EndMarker;

use super::*;

/// Each transaction's producer, first offset and marker.
type Spans = Vec<(i64, i64, i64)>;

fn in_transaction(id: i64, epoch: i16, sequence: i32) -> ValidBatch {
    build(BatchBuilder::new().producer(ProducerId(id), ProducerEpoch(epoch), sequence).transactional(), &[T0])
}

impl Node {
    /// It leaves the high watermark where it is.
    async fn mark(&mut self, id: i64, epoch: i16, marker: EndMarker, bumps_epoch: bool) -> Result<Appended> {
        let batch = marker.to_batch(ProducerId(id), ProducerEpoch(epoch), T0);
        self.log.append_from(Origin::Marker { bumps_epoch }, batch, LeaderEpoch(0), at(T0)).await
    }

    async fn end(&mut self, id: i64, committed: bool) {
        self.mark(id, 0, EndMarker { committed, coordinator_epoch: 3 }, false).await.unwrap();
        self.log.advance_high_watermark(self.log.end_offset());
    }

    fn aborted(&self) -> Spans {
        spans(self.log.aborted_between(Offset(0), self.log.end_offset()))
    }

    /// Producer 1 aborts 0 to 22 and producer 2 aborts 23 to 24, while producer 3 stays open from 25 on.
    async fn abort_across_segments(&mut self) -> Spans {
        self.append(in_transaction(1, 0, 0)).await;
        self.append(in_transaction(2, 0, 0)).await;
        self.end(2, true).await;
        self.fill(19).await;
        self.end(1, false).await;
        self.append(in_transaction(2, 0, 1)).await;
        self.end(2, false).await;
        self.append(in_transaction(3, 0, 0)).await;
        self.fill(20).await;
        vec![(1, 0, 22), (2, 23, 24)]
    }
}

fn spans(aborted: Vec<AbortedTransaction>) -> Spans {
    aborted.iter().map(|entry| (entry.producer_id.0, entry.first_offset.0, entry.last_offset.0)).collect()
}

#[test]
fn records_are_stable_once_every_earlier_transaction_has_a_committed_marker() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(2).await;
        node.append(in_transaction(1, 0, 0)).await;
        node.append(in_transaction(2, 0, 0)).await;
        node.end(2, true).await;
        let stable = node.log.read(Offset(0), Bound::LastStable, 1 << 20, true).await.unwrap();
        assert_eq!(offsets_in(stable.range).await, [0, 1]);

        node.mark(1, 0, EndMarker { committed: false, coordinator_epoch: 0 }, false).await.unwrap();
        assert_eq!(node.log.last_stable_offset(), Offset(2));
        node.log.advance_high_watermark(Offset(6));
        assert_eq!(node.log.last_stable_offset(), Offset(6));
    });
}

#[test]
fn a_read_names_the_aborted_transactions_in_it_by_their_start_and_few_others() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.append(in_transaction(1, 0, 0)).await;
        for sequence in 0..200 {
            node.append(in_transaction(2, 0, sequence)).await;
            node.end(2, false).await;
        }
        node.end(1, false).await;

        let read = async |from, bound| node.log.read(Offset(from), bound, 1, true).await.unwrap().aborted;
        let aborted = spans(read(3, Bound::LastStable).await);
        assert_eq!(aborted[..2], [(1, 0, 401), (2, 3, 4)]);
        assert!(aborted.len() < 40, "{aborted:?}");
        assert_eq!(read(3, Bound::HighWatermark).await, []);
    });
}

#[test]
fn transactions_outlast_a_stop_a_kill_and_the_loss_of_every_derived_file() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        let aborted = node.abort_across_segments().await;
        node.kill();
        let restart = async || {
            let mut node = site.start().await;
            node.log.advance_high_watermark(node.log.end_offset());
            assert_eq!((node.aborted(), node.log.last_stable_offset()), (aborted.clone(), Offset(25)));
            node.stop().await;
        };
        restart().await;
        let [base] = site.files("txnindex")[..] else { panic!("only one segment has abort markers") };
        let index = fs::read(site.file(base, "txnindex")).unwrap();
        let fields = [1_i64, 0, 22, 23].map(i64::to_be_bytes).concat();
        assert_eq!((index.len(), &index[..2], &index[2..34]), (68, &[0, 0][..], &fields[..]));
        restart().await;

        fs::write(site.file(base, "txnindex"), &index[..40]).unwrap();
        restart().await;
        for extension in ["index", "txnindex", "snapshot"] {
            site.files(extension).iter().for_each(|&at| fs::remove_file(site.file(at, extension)).unwrap());
        }
        restart().await;
        assert_eq!(fs::read(site.file(base, "txnindex")).unwrap(), index);
    });
}

#[test]
fn a_truncation_reopens_the_transaction_whose_marker_it_removes() {
    block_on(async {
        let site = Site::with_small_segments().await;
        let mut node = site.start().await;
        node.abort_across_segments().await;
        node.log.flush().await.unwrap();
        node.log.truncate_to(Offset(24)).await.unwrap();
        assert_eq!((node.aborted(), node.log.last_stable_offset()), (vec![(1, 0, 22)], Offset(23)));

        node.end(2, true).await;
        node.stop().await;
        assert_eq!(site.start().await.aborted(), [(1, 0, 22)]);
    });
}

#[test]
fn a_follower_comes_to_the_leaders_index() {
    block_on(async {
        let (one, other) = (Site::with_small_segments().await, Site::with_small_segments().await);
        let (mut leader, mut follower) = (one.start().await, other.start().await);
        let aborted = leader.abort_across_segments().await;
        for base in one.files("log") {
            follower.copy(fs::read(one.file(base, "log")).unwrap()).await.unwrap();
        }
        assert_eq!(follower.aborted(), aborted);
        leader.stop().await;
        follower.stop().await;
        assert_same_files(&one, &other);
    });
}

#[test]
fn a_marker_may_be_repeated_but_never_ends_a_later_transaction() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        let from = |coordinator_epoch| EndMarker { committed: true, coordinator_epoch };
        node.append(in_transaction(1, 0, 0)).await;
        node.mark(1, 1, from(5), true).await.unwrap();
        node.mark(1, 1, from(5), true).await.unwrap();
        let state = |node: &Node, epoch| node.log.transaction_state(ProducerId(1), ProducerEpoch(epoch));
        assert_eq!(state(&node, 1).unwrap(), TransactionState::ClosedSince(Offset(3)));
        assert_eq!(code(state(&node, 0)), ErrorCode::INVALID_PRODUCER_EPOCH);

        node.append(in_transaction(1, 1, 0)).await;
        assert_eq!(code(node.mark(1, 1, from(5), true).await), ErrorCode::INVALID_PRODUCER_EPOCH);
        assert_eq!(code(node.mark(1, 0, from(5), false).await), ErrorCode::INVALID_PRODUCER_EPOCH);
        assert_eq!(code(node.mark(1, 2, from(4), true).await), ErrorCode::TRANSACTION_COORDINATOR_FENCED);
        assert_eq!(code(node.try_append(from_producer(1, 1, 1, 1)).await), ErrorCode::INVALID_TXN_STATE);
        node.log.expire_producers(T0 + 1000, 1);
        assert_eq!(state(&node, 1).unwrap(), TransactionState::Open);
    });
}

#[test]
fn a_later_batch_does_not_overtake_one_that_was_being_verified() {
    block_on(async {
        let site = Site::new(|_| {}).await;
        let mut node = site.start().await;
        node.fill(1).await;
        for sequence in [7, 8] {
            node.log.expect_sequence(ProducerId(1), ProducerEpoch(0), sequence, T0);
        }
        assert_eq!(
            code(node.try_append(in_transaction(1, 0, 8)).await),
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        );
        assert_eq!(node.append(in_transaction(1, 0, 7)).await, 1);
    });
}
