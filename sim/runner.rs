//! `cargo sim`.

use std::process::ExitCode;

/// A run spends a tenth of its time in the system's allocator.
#[cfg(madsim)]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
