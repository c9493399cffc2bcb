//! A damaged segment, through recovery, reads, appends, cleaning and truncation.

#![no_main]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::ffi::OsStr;

use klamm_fuzz::damage::Damage;
use klamm_fuzz::partition::{self, ROOT, SOUND};

libfuzzer_sys::fuzz_target!(|input: (bool, Damage<'_>)| {
    let (was_killed, damage) = input;
    partition::restore(was_killed);
    let damaged = damage.inflict(&SOUND, &ROOT, |path| path.ends_with(".log"));
    klamm_runtime::block_on(async {
        let opened = partition::open().await;
        // All of the log is below the recovery point.
        let others = SOUND.0.iter().filter(|(path, _)| *path != damaged);
        for (path, sound) in others.filter(|(path, _)| path.extension() == Some(OsStr::new("log"))) {
            assert_eq!(std::fs::read(ROOT.join(path)).ok().as_ref(), Some(sound), "{path:?} has changed");
        }
        if let Ok(Some((_storage, mut log))) = opened {
            partition::exercise(&mut log).await;
        }
    });
});
