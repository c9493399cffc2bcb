//! Every mutant. `quick` marks those that a few seeds usually catch.

use super::Mutant;

const fn mutant(name: &'static str, origin: &'static str, mistake: &'static str) -> Mutant {
    Mutant { name, origin, mistake, is_quick: false }
}

const fn quick(name: &'static str, origin: &'static str, mistake: &'static str) -> Mutant {
    Mutant { is_quick: true, ..mutant(name, origin, mistake) }
}

#[rustfmt::skip]
pub(super) static MUTANTS: &[Mutant] = &[
    // Replication
    quick("truncate-to-high-watermark", "KIP-101",
        "A new follower cuts its log back to its own high watermark."),
    mutant("end-offset-without-its-epoch", "KIP-279",
        "Asked about an epoch that it never saw, a leader gives an end offset as if it had."),
    quick("epoch-starts-at-first-write", "KAFKA-7415",
        "A leader notes where its epoch starts only when it first writes."),
    quick("leader-epoch-unchecked", "KIP-320",
        "A replica serves requests that were made under another leader epoch."),
    mutant("end-shown-too-early", "KIP-207",
        "A new leader shows a high watermark that may trail its predecessor's."),
    mutant("diverging-reply-commits", "KAFKA-14704",
        "A follower that has diverged takes the reply's high watermark before it truncates."),
    mutant("newer-epoch-copied", "KAFKA-18723",
        "A slow reply carries bytes of a newer log, and the follower stores them."),
    // The ISR, the ELR and fencing
    mutant("join-below-epoch-start", "KAFKA-7128",
        "A follower joins the ISR on reaching a new leader's stale high watermark."),
    mutant("pending-member-not-awaited", "KIP-497",
        "The high watermark does not wait for a follower that the controller may have admitted."),
    mutant("proposal-sent-once", "KAFKA-14144",
        "An ISR change whose attempt fails stays pending, and is never sent again."),
    mutant("fenced-broker-joins-isr", "KAFKA-13916",
        "Leader and controller admit a broker that is fenced or shutting down."),
    mutant("old-incarnation-joins-isr", "KAFKA-14617",
        "The controller admits a broker for progress that it made before a restart."),
    quick("commit-below-min-isr", "KIP-966",
        "The high watermark moves while the ISR is below its minimum."),
    quick("suspect-stays-eligible", "KIP-966",
        "A replica stays in the ELR after an unclean restart."),
    mutant("fenced-last-leader-elected", "KAFKA-19522",
        "The last known leader is elected while it is fenced."),
    quick("incarnation-inherits-its-roles", "KAFKA-18106",
        "A broker that registers again keeps what its last process held."),
    mutant("fencings-from-one-state", "KAFKA-13173",
        "Sessions that expire together are each fenced from the state before the first."),
    mutant("recreated-topic-not-created", "KAFKA-14616",
        "A broker that learns at once of a topic's deletion and return makes no new replica."),
    mutant("log-known-by-name", "KAFKA-14616",
        "A starting broker takes a deleted topic's log for its successor's."),
    // The quorum and the metadata
    quick("unsynced-offset-acknowledged", "KAFKA-10533",
        "A voter reports an offset that it has not synced."),
    quick("leader-resumes-its-epoch", "KAFKA-10527",
        "A restarted leader goes on leading its old epoch."),
    quick("commit-before-own-epoch", "KAFKA-12619",
        "A new leader commits before a majority holds an entry of its own epoch."),
    mutant("isolated-leader-stays", "KAFKA-15489",
        "A leader that hears from no majority never resigns."),
    mutant("no-pre-vote", "KIP-996",
        "A voter opens a new epoch without a majority of pre-votes."),
    quick("snapshot-lacks-producer-ids", "KAFKA-15860",
        "One type of record is left out of snapshots."),
    quick("snapshot-named-inclusively", "KAFKA-14618",
        "A snapshot is named by its last offset, and not the one after."),
    // Recovery
    mutant("marker-after-failed-start", "KAFKA-15375",
        "The clean marker is written although a log was not recovered or not synced."),
    quick("recovered-counts-as-synced", "KAFKA-10101",
        "Recovery moves the recovery point over records that are only in the page cache."),
    quick("folder-not-synced", "KAFKA-3968",
        "A flush syncs a new segment, but not the folder that names it."),
    // Idempotence
    quick("first-sequence-unchecked", "KAFKA-15591",
        "A partition that has never held data takes any first sequence."),
    mutant("only-last-batch-remembered", "Redpanda #3039",
        "A retry of any batch but a producer's last is refused as out of order."),
];
