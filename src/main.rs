//! The `klamm` binary. Its commands are in the `klamm-cli` crate.

fn main() -> std::process::ExitCode {
    klamm_cli::main()
}
