//! Damage to a file that can be rebuilt: an index of any kind, a producer snapshot, a checkpoint or the clean marker.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use klamm_fuzz::damage::Damage;
use klamm_fuzz::partition::{self, END, ROOT, SOUND};
use klamm_protocol::Offset;

const DERIVED: [&str; 4] = ["index", ".snapshot", "-checkpoint", ".kafka_cleanshutdown"];

libfuzzer_sys::fuzz_target!(|input: (bool, Damage<'_>)| {
    let (was_killed, damage) = input;
    partition::restore(was_killed);
    let damaged = damage.inflict(&SOUND, &ROOT, |path| DERIVED.iter().any(|end| path.ends_with(end)));
    klamm_runtime::block_on(async {
        let (_storage, mut log) = partition::open().await.expect("it starts").expect("the log is online");
        // A well-formed line of this one is taken for a DeleteRecords.
        if !damaged.ends_with("log-start-offset-checkpoint") {
            assert_eq!((log.start_offset(), log.end_offset()), (Offset(0), Offset(END)));
            for offset in (0..END).map(Offset) {
                assert_eq!(partition::first_read(&log, offset).await.unwrap(), Some(offset));
            }
        }
        partition::exercise(&mut log).await;
    });
});
