//! Plans through the real command line, since a process runs only one simulation.

#![cfg(madsim)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

/// A story reads the same under each of these, so a change of scheduling leaves it alone.
const STORY_SEEDS: [&str; 3] = ["0", "1", "2"];

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

/// A folder in which `cargo sim` runs.
struct Desk(TempDir);

impl Desk {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    fn sim(&self, arguments: &str) -> Outcome {
        // `cargo sim-test` builds the examples beside the tests.
        let runner = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/sim");
        let output = Command::new(runner).args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    fn assert_passes(plan: &str, seeds: impl IntoIterator<Item = impl Display>) {
        let desk = Self::with(&[("plan", plan)]);
        for seed in seeds {
            let Outcome { code, out, err } = desk.sim(&format!("run --plan plan --seed {seed}"));
            assert_eq!(code, Some(0), "seed {seed}:\n{out}{err}");
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

#[test]
fn each_story_is_told_as_expected() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("stories");
    let mut plans: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    plans.retain(|path| path.extension().is_some_and(|extension| extension == "plan"));
    assert!(!plans.is_empty());
    for plan in plans {
        let (desk, golden) =
            (Desk::with(&[("story", &fs::read_to_string(&plan).unwrap())]), plan.with_extension("txt"));
        for seed in STORY_SEEDS {
            let Outcome { code, out, err } = desk.sim(&format!("run --plan story --seed {seed} --outline"));
            assert_eq!(code, Some(0), "{} fails under seed {seed}:\n{out}{err}", plan.display());
            if seed == STORY_SEEDS[0] && env::var_os("KLAMM_UPDATE_STORIES").is_some() {
                fs::write(&golden, &out).unwrap();
            }
            let expected = fs::read_to_string(&golden).unwrap_or_default().replace("\r\n", "\n");
            assert!(
                out == expected,
                "{} has:\n\n{expected}\nbut seed {seed} gives:\n\n{out}\nIf that is right, set KLAMM_UPDATE_STORIES=1.",
                golden.display()
            );
        }
    }
}

#[test]
fn a_story_tells_of_trouble_that_no_fault_has_caused() {
    const PLAN: &str = "
        delay network usual=100ms
        set broker.session.timeout.ms=500 broker.heartbeat.interval.ms=100
        set controller.quorum.fetch.timeout.ms=200 controller.quorum.election.timeout.ms=100
        length 60s";

    let out = Desk::with(&[("plan", PLAN)]).sim("run --plan plan").out;
    assert!(out.contains("steps down as the controller"), "{out}");
}

#[test]
fn a_story_tells_when_the_quorum_loses_its_majority() {
    let tell = |plan| Desk::with(&[("plan", plan)]).sim("run --plan plan").out;
    let out = tell("at 5s node:1 kill\nat 6s node:2 pause\nat 7s node:3 kill");
    assert_eq!(out.matches("lost its majority").count(), 1, "{out}");
    assert!(out.contains("6.00 s  the quorum has lost its majority, with 1 of 3 running"), "{out}");
    let out = tell("at 5s node:1 kill for 1s\nat 8s node:2 kill");
    assert!(out.contains("In the end") && !out.contains("majority"), "{out}");
}

#[test]
fn a_trace_does_not_end_a_stall_as_it_begins() {
    let desk = Desk::with(&[("plan", "at 5s node:2 stall-disk for 3s")]);
    assert_eq!(desk.sim("run --plan plan --trace trace").code, Some(0));
    let trace = fs::read_to_string(desk.path("trace")).unwrap();
    assert!(trace.contains("node 2: the stall lasts 3s") && !trace.contains("end of stall"));
}

#[test]
fn a_seeds_plan_runs_as_the_seed_does() {
    let desk = Desk::with(&[]);
    for seed in 0..6 {
        fs::write(desk.path("drawn"), desk.sim(&format!("plan --seed {seed}")).out).unwrap();
        let by_seed = desk.sim(&format!("run --seed {seed}")).out;
        assert!(by_seed.lines().last().unwrap().starts_with("trace "), "{by_seed}");
        // The narrative comes first.
        assert!(desk.sim("run --plan drawn").out.ends_with(&by_seed), "seed {seed}");
    }
}

/// A wipe takes time, and until it ends the stopped node still has its clean marker. About half of
/// the schedules begin the second wipe in that moment.
#[test]
fn a_wipe_draws_on_the_budget_as_it_begins() {
    const PLAN: &str = "
        profile budgeted
        node 1,2 broker
        node 3 controller
        set min.insync.replicas=2
        topic t replicas=2 min.insync.replicas=2
        at 3s node:1 stop for 2s
        at 4s node:1 wipe for 10ms
        at 4s node:2 wipe for 10ms";

    let desk = Desk::with(&[("plan", PLAN)]);
    for seed in 0..12 {
        let Outcome { code, out, .. } = desk.sim(&format!("run --plan plan --seed {seed}"));
        assert_eq!((code, out.matches("budgeted rules out").count()), (Some(0), 1), "seed {seed}:\n{out}");
    }
}

/// The controller's own cleaner goes on getting answers from it, while its successor drops the absent replica.
#[test]
fn a_deposed_controller_cannot_vouch_for_an_absent_replica() {
    const PLAN: &str = "
        profile kill
        length 24s
        node 1,2,3 broker,controller
        set controller.quorum.fetch.timeout.ms=4000 replica.lag.time.max.ms=1000
        set log.cleaner.backoff.ms=50 log.cleaner.delete.retention.ms=0 log.cleaner.min.cleanable.ratio=0
        topic t replicas=3 cleanup.policy=compact internal.segment.bytes=1024 min.insync.replicas=1
        client one producer t
        client two producer t
        at 3s follower:t-0:0 cut traffic=replicas for 8s
        at 3s on isr-change controller cut traffic=controller for 7s
        at 15s follower:t-0:1 cut traffic=replicas for 8s
        at 15s on isr-change controller cut traffic=controller for 7s";

    Desk::assert_passes(PLAN, STORY_SEEDS);
}

/// A write on the stalled disk holds its partition, and with it the rest of the metadata that deposes the node.
/// Only some schedules then send a producer to the old coordinator.
#[test]
fn a_deposed_coordinator_stops_answering_although_its_disk_stalls() {
    const PLAN: &str = "
        profile kill
        length 45s
        cluster transaction.version=2
        set broker.session.timeout.ms=1500 broker.heartbeat.interval.ms=300 replica.lag.time.max.ms=700
        set request.timeout.ms=1000 offsets.commit.timeout.ms=500
        set transaction.state.log.num.partitions=3 offsets.topic.num.partitions=3
        topic t partitions=3 internal.segment.bytes=1024 min.insync.replicas=1
        client one producer t
        client two transactor amber
        client three transactor blue
        client four member g
        client six member h
        at 5s node:1 cut traffic=controller for 2500ms
        at 7s node:1 stall-disk data-only=true for 8s
        at 18s node:2 cut traffic=controller for 2500ms
        at 20s node:2 stall-disk data-only=true for 8s
        at 31s node:3 cut traffic=controller for 2500ms
        at 33s node:3 stall-disk data-only=true for 8s";

    Desk::assert_passes(PLAN, 0..8);
}

/// Resets make the producers look for their coordinators again, and some then ask the node that has not heard of its
/// deposition. Each id has a shard almost to itself, since a write that cannot commit holds up all later answers.
#[test]
fn a_deposed_coordinator_takes_no_later_transaction_for_a_retry() {
    const CLUSTER: &str = "
        profile kill
        length 11s
        cluster transaction.version=0
        set broker.session.timeout.ms=1000 broker.heartbeat.interval.ms=300 replica.lag.time.max.ms=700
        set request.timeout.ms=1000 transaction.state.log.num.partitions=40 transaction.state.log.min.isr=1
        node 1,2 broker
        node 11 controller
        topic t min.insync.replicas=1
        at 4s follower:t-0 cut traffic=controller
        at 4s follower:t-0 refuse traffic=clients for 2s\n";

    let clients = (0..24).map(|nth| format!("client c{nth} transactor id{nth}\n"));
    let resets = (6_000..10_000).step_by(400).map(|ms| format!("at {ms}ms leader:t-0 reset\n"));
    Desk::assert_passes(&(CLUSTER.to_owned() + &String::from_iter(clients.chain(resets))), 0..8);
}

/// Retention empties a follower's log, which then misses an unclean election. The writes that follow stay uncommitted, or
/// are committed without it.
#[test]
fn an_emptied_log_of_an_abandoned_branch_is_not_taken_to_hold_the_new_one() {
    const PLAN: &str = "
        length 14s
        node 1,2,3 broker
        node 11 controller
        set broker.session.timeout.ms=1000 broker.heartbeat.interval.ms=300 replica.lag.time.max.ms=700
        set log.retention.check.interval.ms=200 log.initial.task.delay.ms=0
        topic t min.insync.replicas=MIN unclean.leader.election.enable=true retention.ms=1000 message.timestamp.type=LogAppendTime
        client p producer t
        client q producer t
        client r producer t
        client s producer t
        at 2s follower:t-0:0 cut traffic=replicas for 4s
        at 2100ms leader:t-0 cut traffic=clients for 9s
        at 6s follower:t-0:1 kill for 6s
        at 6s leader:t-0 kill";
    const SENT_BACK: &str = "probe: replication.emptied_follower_sent_back";

    for min_isr in ["1", "2"] {
        let desk = Desk::with(&[("plan", &PLAN.replace("MIN", min_isr))]);
        // Under some seeds the leader's start has passed it, which empties it anyway.
        let sent_back = (0..8).filter(|seed| {
            let Outcome { code, out, err } =
                desk.sim(&format!("run --plan plan --seed {seed} --trace trace"));
            assert_eq!(code, Some(0), "seed {seed}:\n{out}{err}");
            let trace = fs::read_to_string(desk.path("trace")).unwrap();
            let (_, after_election) = trace.split_once("certified: t-0 loses").unwrap();
            let (uncounted, _) = after_election.split_once("fact: Fetched").unwrap();
            assert!(uncounted.contains("starts afresh"), "seed {seed}: its old end is counted");
            uncounted.contains(SENT_BACK)
        });
        assert!(sent_back.count() >= 4);
    }
}

/// A power loss between a move's two renames leaves only the copy, which goes once the replica has been moved off the node.
#[test]
fn a_replica_that_is_only_a_copy_can_be_given_up_and_made_again() {
    const PLAN: &str = "
        length 14s
        profile disaster
        node 1,2 broker disks=2
        node 11 controller
        set broker.session.timeout.ms=1000 broker.heartbeat.interval.ms=300
        topic t replicas=2 min.insync.replicas=1
        client p producer t
        at 3s node:1 move partition=t-0 how=change-disk nth=1
        at 3s on switching 4 cued lose-power for 4s
        at 5s node:1 move partition=t-0 how=leave
        at 10s node:2 move partition=t-0 how=grow";

    Desk::assert_passes(PLAN, 0..12);
}

#[test]
fn a_mistake_ends_with_code_2_and_runs_nothing() {
    let desk = Desk::with(&[("bad.plan", "\nat 5s node:9 kill\n"), ("empty.plan", "# nothing")]);
    for command in ["run", "plan", "shrink"] {
        let Outcome { code, out, err } = desk.sim(&format!("{command} --plan bad.plan"));
        assert_eq!((code, &*out), (Some(2), ""));
        assert_eq!(err, "bad.plan, line 2: \"node:9\": no such node; expected 1, 2 or 3\n");
    }
    assert_eq!(desk.sim("run --plan missing.plan").code, Some(2));
    assert_eq!(desk.sim("run --plan empty.plan").code, Some(2));
}

#[test]
fn a_users_own_settings_decide_the_answer() {
    let desk = Desk::with(&[
        ("cut.plan", "node 1,2,3 broker\nnode 11 controller\nat 5s leader:events-0 cut for 25s"),
        (
            "own",
            "node.id=7\nssl.key.password=hunter2\nbroker.session.timeout.ms=20000\ndefault.replication.factor=2",
        ),
    ]);
    let Outcome { code, out, err } = desk.sim("run --plan cut.plan --properties own --outline --trace trace");
    assert_eq!(code, Some(0), "{out}{err}");
    assert!(
        out.contains("replicas {B, C},") && out.contains("takes writes again, after 15 to 60 s"),
        "{out}"
    );
    assert!(err.contains("identity: node.id") && err.contains("security: ssl.key.password"), "{err}");
    assert!(![out, err, fs::read_to_string(desk.path("trace")).unwrap()].concat().contains("hunter2"));
}

#[test]
fn a_failure_shrinks_to_the_steps_that_cause_it() {
    let plan = "mutant commit-below-min-isr\nset min.insync.replicas=3\nset num.io.threads=2\ntopic a\ntopic b\n\
                client p producer a\nclient q producer a\nclient w writer b\n\
                at 1s all write-back\nat 2s node:3 reset\nat 3s node:2 kill\nat 4s node:1 adjust-clock jump=1s";
    let desk = Desk::with(&[("big", plan)]);
    let failed = desk.sim("run --plan big");
    assert_eq!(failed.code, Some(1), "{}", failed.out);
    assert!(failed.err.contains("cargo sim shrink --plan big"), "{}", failed.err);

    let shrunk = desk.sim("shrink --plan big --out small").out;
    assert_eq!(fs::read_to_string(desk.path("small")).unwrap(), shrunk);
    let count = |start| shrunk.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!(
        [count("at "), count("topic "), count("client "), count("set num.")],
        [1, 1, 1, 0],
        "{shrunk}"
    );
    assert!(shrunk.contains("# Replay: cargo sim run --plan small\n# It needs the mutant"), "{shrunk}");
    let violation = shrunk.lines().next().unwrap().strip_prefix("# ").unwrap();
    assert!(desk.sim("run --plan small").out.contains(violation));
}

#[test]
fn a_run_is_the_same_without_the_steps_that_come_after_its_failure() {
    let plan = "mutant commit-below-min-isr\nset min.insync.replicas=3\nlength 1m\nat 3s node:2 kill\n";
    let later = format!("at 50s node:1 kill\n{plan}at 40s on voted cued pause\nat 40s all reset");
    let desk = Desk::with(&[("short", plan), ("long", &later)]);
    let [short, long] = ["short", "long"].map(|plan| desk.sim(&format!("run --plan {plan}")).out);
    assert!(short.contains("FAILED R6"), "{short}");
    assert_eq!(short.lines().last(), long.lines().last());
}

#[test]
fn a_campaign_runs_a_plan_under_many_seeds_with_a_users_settings() {
    let plan = "length 6s\nat 3s node:2 kill";
    let desk = Desk::with(&[("it's", plan), ("own", "min.insync.replicas=3"), ("bad", "at 1s nobody kill")]);
    let campaign = "campaign --seeds 0..3 --plan it's --mutant commit-below-min-isr";
    let Outcome { code, out, err } = desk.sim(campaign);
    assert!(code == Some(0) && out.ends_with("3 passed, 0 failed\n"), "{out}{err}");

    let Outcome { code, out, err } = desk.sim(&format!("{campaign} --properties own"));
    let replay = r"cargo sim run --plan 'it'\''s' --seed 2 --mutant commit-below-min-isr --properties own";
    assert!(code == Some(1) && out.contains(replay), "{out}{err}");
    for (plan, problem) in [("bad", "line 1"), ("/dev/null", "plain file")] {
        let Outcome { code, err, .. } = desk.sim(&format!("campaign --plan {plan}"));
        assert!(code == Some(2) && err.contains(problem), "{err}");
    }
}

#[test]
fn a_seed_that_fails_tells_what_led_to_it() {
    let desk = Desk::with(&[]);
    let mut runs = (0..50).map(|seed| desk.sim(&format!("run --seed {seed} --mutant commit-below-min-isr")));
    let Outcome { out, err, .. } = runs.find(|run| run.code == Some(1)).unwrap();
    assert!(out.contains("When a check fails:") && err.contains("--html run.html"), "{out}{err}");
}

#[test]
fn subscribers_need_no_setting_but_may_be_barred_by_one() {
    const CLIENTS: &str = "length 5s\nclient a subscriber g\nclient b steward g\nclient w writer events\n";

    Desk::assert_passes(CLIENTS, STORY_SEEDS);
    let desk = Desk::with(&[("plan", &format!("{CLIENTS}set offsets.topic.compression.codec=0"))]);
    let err = desk.sim("run --plan plan").err;
    assert!(err.contains("line 2") && err.contains("codec=4") && !err.contains("line 4"), "{err}");
}

#[test]
fn a_default_topic_that_does_not_fit_is_blamed_on_its_setting() {
    let desk = Desk::with(&[
        ("plan", "length 1s\nset default.replication.factor=4"),
        ("idle", "length 1s"),
        ("own", "\n\nnum.partitions=50"),
    ]);
    for (arguments, place) in [("plan", "plan, line 2: "), ("idle --properties own", "own, line 3: ")] {
        let err = desk.sim(&format!("run --plan {arguments}")).err;
        assert!(err.starts_with(place), "{err}");
    }
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_run() {
    for flag in ["--html", "--trace"] {
        let Outcome { code, out, err } = Desk::with(&[]).sim(&format!("run --seed 1 {flag} missing/run"));
        assert_eq!((code, out.as_str()), (Some(2), ""));
        assert!(err.contains("missing/run") && err.contains("No such file or directory"), "{err}");
    }
}

#[test]
fn a_rotten_batch_is_never_copied_and_its_leader_says_where_it_is() {
    let plan = "profile corruption\nlength 9s\nnode 1 controller\nnode 2,3 broker\n\
                at 2s follower:events-0 stop for 1s\nat 2500ms brokers write-back\n\
                at 2600ms leader:events-0 corrupt for 5s";
    let desk = Desk::with(&[("rot", plan)]);
    assert_eq!(desk.sim("run --plan rot").code, Some(0));
    for (mutant, words) in
        [("copied-without-checksum", "stores a damaged"), ("leader-never-looks", "does not name")]
    {
        let out = desk.sim(&format!("run --plan rot --mutant {mutant}")).out;
        assert!(out.contains("FAILED D6") && out.contains(words), "{out}");
    }
}

#[test]
fn an_output_never_replaces_an_input() {
    let files = [("plan", "at 1s node:1 kill for 1s\n"), ("settings", "num.io.threads=8\n")];
    let desk = Desk::with(&files);
    for arguments in ["run --plan plan --trace ./plan", "run --seed 1 --properties settings --html settings"]
    {
        let Outcome { code, err, .. } = desk.sim(arguments);
        assert!(code == Some(2) && err.contains("write over"), "{err}");
    }
    files.iter().for_each(|(name, text)| assert_eq!(fs::read_to_string(desk.path(name)).unwrap(), *text));
}

#[test]
fn two_outputs_never_share_a_file() {
    let Outcome { code, err, .. } = Desk::with(&[]).sim("run --seed 1 --html both --trace ./both");
    assert!(code == Some(2) && err.contains("two outputs"), "{err}");
}

#[test]
fn the_stop_at_the_end_of_a_run_is_no_fault() {
    let desk = Desk::with(&[("calm", "length 2s"), ("stop", "length 2s\nat 1s node:1 stop for 1s")]);
    for (plan, faults) in [("calm", "faults: none\n"), ("stop", "1 clean stops")] {
        let Outcome { out, err, .. } = desk.sim(&format!("run --plan {plan}"));
        assert!(out.contains(faults), "{out}{err}");
    }
}

#[test]
fn a_group_runs_under_kafkas_default_settings() {
    let desk = Desk::with(&[("plan", "length 5s\nnode 1\nclient one member red\n")]);
    let Outcome { code, out, err } = desk.sim("run --plan plan");
    assert_eq!(code, Some(0), "{out}{err}");
}

#[test]
fn a_story_tells_of_steps_that_do_nothing() {
    let steps = "length 3s\nat 1s node:1 remove-partition\n\
                 at 1s node:2 remove-voter\nat 1s leader:events-0 cut peers=leader:events-0\n";
    let Outcome { out, .. } = Desk::with(&[("plan", steps)]).sim("run --plan plan");
    for remark in [
        "the node is not down",
        "node 2: \"remove-voter\" is refused with UNSUPPORTED_VERSION",
        "nothing to strike",
    ] {
        assert!(out.contains(remark), "{out}");
    }
    for untrue in ["takes writes again", "struck by: cut", "has its network back"] {
        assert!(!out.contains(untrue), "{out}");
    }

    let plan = "at 2s node:1 kill for 6s\nat 3s node:1 pause for 1s\nat 4s node:1 kill for 1s\n\
                at 5s on snapshot node:2 kill\nat 1s on truncated 1 cued kill\nlength 10s";
    let Outcome { code, out, .. } = Desk::with(&[("plan", plan)]).sim("run --plan plan");
    assert_eq!(code, Some(0), "{out}");
    assert_eq!(out.matches("is killed").count(), 1, "{out}");
    assert!(
        !out.contains("is paused") && out.contains("node 1: \"pause\" does nothing, as the node is down"),
        "{out}"
    );
    for cue in ["on snapshot", "on truncated"] {
        let is_remark =
            |line: &str| line.contains(cue) && line.contains("does nothing, as its moment has not come");
        assert!(out.lines().any(is_remark), "{out}");
    }
}

#[test]
fn a_story_says_why_a_step_came_to_nothing() {
    for (steps, remark) in [
        ("at 2s leader:events-0 corrupt for 1s", "does nothing, as no such batch is synced"),
        (
            "at 2s leader:events-0 skip-offsets to=5",
            "does nothing, as not every replica has a log that ends below that offset",
        ),
        ("at 2s leader:events-0 move how=hand-over", "does nothing, as no broker is spare"),
        ("at 2s leader:events-0 move how=spread", "does nothing, as no broker is spare"),
        ("at 2s leader:events-0 move how=change-disk", "does nothing, as the node has one disk"),
        ("at 2s leader:events-0 move how=cancel", "is refused with NO_REASSIGNMENT_IN_PROGRESS"),
        ("at 2s controller set-feature metadata.version=21", "is refused with INVALID_UPDATE_VERSION"),
        ("at 1s node:1 kill\nat 2s node:1 alter topic:events min.insync.replicas=2", "gets no answer"),
        ("at 1s node:1 kill\nat 2s node:1 fill-disk", "does nothing, as the node is down"),
        (
            "at 1s node:1 kill\nat 2s node:1 fail-disk for 1s",
            "finds it down, and matters only once it starts",
        ),
        (
            "profile budgeted\nset min.insync.replicas=2\nat 2s all kill for 1s",
            "which profile budgeted rules out",
        ),
    ] {
        let Outcome { code, out, err } =
            Desk::with(&[("plan", &format!("length 5s\n{steps}"))]).sim("run --plan plan");
        assert!(code == Some(0) && out.contains(remark), "{steps}:\n{out}{err}");
    }
    let plan = "length 3s\nat 1s all write-back\nat 2s leader:events-0 corrupt for 500ms\n\
                at 1s node:1 alter topic:events min.insync.replicas=2";
    let out = Desk::with(&[("plan", plan)]).sim("run --plan plan").out;
    assert!(
        out.contains("1 synced batches corrupted")
            && !out.contains("does nothing")
            && !out.contains("no answer"),
        "{out}"
    );
}

#[test]
fn a_step_whose_moment_is_overdue_says_so() {
    let plan = "length 6s\nset broker.session.timeout.ms=1000 broker.heartbeat.interval.ms=300 replica.lag.time.max.ms=1000\n\
                at 2s on shutdown node:1 write-back\nat 2s on shutdown cued kill";
    let out = Desk::with(&[("plan", plan)]).sim("run --plan plan").out;
    for remark in ["write-back\" waits no longer, as its moment", "kill\" does nothing, as its moment"] {
        assert!(out.contains(remark), "{out}");
    }
}

#[test]
fn a_broker_without_replicas_does_not_start_for_ever() {
    let plan = "length 6s\nnode 1,2,3,4\ntopic t replicas=1\nclient w writer t\n\
                at 2s on recovery cued pause\nat 4s all kill for 1s";
    let Outcome { code, out, .. } = Desk::with(&[("plan", plan)]).sim("run --plan plan");
    assert!(code == Some(0) && out.contains("4 kills") && !out.contains("during a start"), "{out}");
    assert!(out.find("is killed").unwrap() < out.find("is paused").unwrap(), "{out}");
}

#[test]
fn a_story_counts_the_writes_that_get_no_answer() {
    let desk =
        Desk::with(&[("calm", "length 3s"), ("cut", "at 2s leader:events-0 cut traffic=clients for 10s")]);
    for (plan, has_some) in [("calm", false), ("cut", true)] {
        let out = desk.sim(&format!("run --plan {plan}")).out;
        assert_eq!(out.contains("with no answer"), has_some, "{out}");
    }
}

#[test]
fn a_page_draws_no_fault_and_no_stage_for_a_step_that_does_nothing() {
    let idle = "length 3s\nat 1s node:1 cut peers=node:1";
    let desk = Desk::with(&[("calm", "length 3s"), ("idle", idle)]);
    let [calm, idle] = ["calm", "idle"].map(|plan| {
        desk.sim(&format!("run --plan {plan} --html page"));
        let page = fs::read_to_string(desk.path("page")).unwrap();
        let block =
            page.split_once(r#"type="application/json">"#).unwrap().1.split_once("</script>").unwrap().0;
        let data: serde_json::Value = serde_json::from_str(block).unwrap();
        let drawn = data["events"].as_array().unwrap().iter().filter_map(|row| row[5].as_u64());
        let drawn = drawn.map(|change| data["changes"][change as usize]["of"].as_str().unwrap().to_owned());
        (Vec::from_iter(drawn.filter(|of| of == "stage" || of == "fault")), block.contains("does nothing"))
    });
    assert!(!calm.0.is_empty());
    assert_eq!(idle, (calm.0, true));
}

#[test]
fn a_campaign_of_a_plan_names_the_seed_that_loses_most() {
    let plan = "length 4s\nhardware loses-all-unsynced=true\nat 2s all lose-power for 1s";
    let desk = Desk::with(&[("loss", plan), ("calm", "length 1s")]);
    let Outcome { code, out, .. } = desk.sim("campaign --plan loss --seeds 1..4");
    assert!(code == Some(0) && out.contains("3 of 3 seeds lose committed records"), "{out}");
    let (_, command) = out.split_once("    cargo sim ").unwrap();
    let story = desk.sim(command.lines().next().unwrap()).out;
    let count = story.split_once("events-0 has lost ").unwrap().1.split(' ').next().unwrap();
    assert!(out.contains(&format!("at most {count}:")), "{out}{story}");
    assert!(desk.sim("campaign --plan calm --seeds 1..3").out.contains("no seed loses a committed record"));
}

#[test]
fn a_story_tells_of_a_topic_that_came_late_and_of_a_misspelt_key() {
    let files = [("plan", "at 0s all pause for 8s\nlength 12s"), ("own", "min.insync.replica=2")];
    let Outcome { code, out, err } = Desk::with(&files).sim("run --plan plan --properties own");
    assert_eq!(code, Some(0), "{out}");
    assert!(out.contains("; it was created only after"), "{out}");
    assert!((out + &err).contains("min.insync.replica (did you mean min.insync.replicas?)"));
}

#[test]
fn offsets_that_a_log_has_skipped_do_not_count_as_lost_records() {
    let plan = "profile disaster\ntopic events replicas=1\nclient writer writer events\n\
        at 3s leader:events-0 skip-offsets to=1000000\nat 8s leader:events-0 wipe for 1s\n";
    let Outcome { code, out, .. } = Desk::with(&[("plan", plan)]).sim("run --plan plan");
    assert_eq!(code, Some(0), "{out}");
    let lost = out.split("events-0 has lost ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
    // The writer sends ten records a second.
    assert!(matches!(lost, Some(50..=100)), "{out}");
}
