//! `cargo sim`.

use std::process::ExitCode;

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
