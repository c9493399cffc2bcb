//! Apache Kafka's own programs, downloaded on first use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::run;

pub static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kafka");
    run(Command::new(source("fetch")).arg(&home));
    home
});

/// A file in `tests/kafka`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka").join(name)
}

/// A JVM that starts quickly, with Kafka on its class path. `main` is a class or a source file.
pub fn java(main: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("java");
    command.args(["-Xmx512M", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp"]);
    command.arg(HOME.join("libs/*")).arg(main);
    command
}
