//! A plan of the simulator. It needs `RUSTFLAGS="--cfg madsim"`, and `sim/stories` is a good corpus to start from.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use klamm_sim::Script;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    match Script::read("plan", text) {
        Err(mistakes) => assert!(mistakes.to_string().starts_with("plan"), "a mistake has its place"),
        Ok(script) => {
            let written = script.to_string();
            assert_eq!(Script::read("plan", written.as_bytes()), Ok(script), "as it is written:\n{written}");
        }
    }
});
