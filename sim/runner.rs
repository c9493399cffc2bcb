//! `cargo sim`.

// The allocator's stacks belong to a real thread. Clippy heeds this only here.
#![allow(clippy::disallowed_macros)]

use std::process::ExitCode;

#[cfg(madsim)]
mod allocator;

#[cfg(madsim)]
#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

#[cfg(madsim)]
fn main() -> ExitCode {
    klamm_sim::main()
}

#[cfg(not(madsim))]
fn main() -> ExitCode {
    eprintln!(
        "This build lacks `--cfg madsim`. Run `cargo sim` with RUSTFLAGS unset, as it replaces that flag."
    );
    ExitCode::from(2)
}
