//! `docs/local-cluster`, as somebody who tries Klamm would use it.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

use crate::harness::clients::*;
use crate::harness::*;

fn script(home: &Path, port: u16) -> Command {
    // Tests that run in the background ignore SIGINT, and a shell cannot trap a signal that it inherits so.
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/local-cluster"));
    command.args(["--dir", "a folder", "--port", &port.to_string()]);
    command.env("KLAMM", klamm().get_program()).current_dir(home);
    command
}

/// The script and its nodes, in a process group of their own as under a terminal.
struct Session<'a> {
    script: Child,
    home: &'a Path,
}

impl<'a> Session<'a> {
    fn start(home: &'a Path, port: u16) -> Self {
        let (output, mut command) = (File::create(home.join("output")).unwrap(), script(home, port));
        command.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output).process_group(0);
        let session = Self { script: command.spawn().unwrap(), home };
        session.await_line("Ready: ");
        session
    }

    /// The rest of each line that begins with `prefix`.
    fn lines(&self, prefix: &str) -> Vec<String> {
        let output = fs::read_to_string(self.home.join("output")).unwrap();
        output.lines().filter_map(|line| Some(line.strip_prefix(prefix)?.to_owned())).collect()
    }

    fn await_line(&self, prefix: &str) {
        until(&format!("it prints {prefix:?}"), || !self.lines(prefix).is_empty());
    }

    fn pid_of(&self, node: u16) -> Pid {
        let line = self.lines(&format!("Node {node}: pid ")).pop().unwrap();
        Pid::from_raw(line.split(',').next().unwrap().parse().unwrap()).unwrap()
    }

    fn wait(&mut self) -> ExitStatus {
        until("the script ends", || self.script.try_wait().unwrap().is_some());
        assert!((1..=3).all(|node| test_kill_process(self.pid_of(node)).is_err()), "a node is left");
        self.script.wait().unwrap()
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the script printed:\n{}", self.lines("").join("\n"));
            let _ = kill_process_group(Pid::from_child(&self.script), Signal::KILL);
            let _ = self.script.wait();
        }
    }
}

#[test]
fn three_nodes_survive_a_kill_stop_on_ctrl_c_and_keep_their_data() {
    let (home, port, values) = (tempfile::tempdir().unwrap(), free_ports(6), numbered(0..20, 2));
    let mut session = Session::start(home.path(), port);
    let servers = only(session.lines("Ready: "));
    let writer = Writer::new(&servers, &[("enable.idempotence", "true")]);
    let isr = || only(Connection::open(port).unwrap().metadata("t").partitions).isr_nodes.len();
    writer.send_all("t", 0, &values[..10]);
    writer.offsets();
    until("all three are in sync", || isr() == 3);

    kill_process(session.pid_of(2), Signal::KILL).unwrap();
    writer.send_all("t", 0, &values[10..]);
    writer.offsets();
    session.await_line("Node 2 has ended");
    session.script.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    until("all three are in sync", || isr() == 3);

    kill_process_group(Pid::from_child(&session.script), Signal::INT).unwrap();
    assert!(session.wait().success());
    for node in 1..=3 {
        assert!(home.path().join(format!("a folder/node{node}/data/.kafka_cleanshutdown")).exists());
    }

    let mut session = Session::start(home.path(), port);
    assert_eq!(read_values(&servers, "t", 0), values);
    kill_process(Pid::from_child(&session.script), Signal::TERM).unwrap();
    assert!(session.wait().success());
}

#[test]
fn a_port_that_is_taken_is_named_before_anything_is_made() {
    let (home, port) = (tempfile::tempdir().unwrap(), free_ports(6));
    let _taken = TcpListener::bind(("127.0.0.1", port + 4)).unwrap();
    let output = script(home.path(), port).output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(errors.contains(&format!("port {} is in use", port + 4)), "{errors}");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}
