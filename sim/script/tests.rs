use std::time::Duration;

use klamm_runtime::sim::Rng;

use super::tuning::Tuning;
use super::*;
use crate::plan::{Action, Choices, Profile, Target};

const SAMPLE: &str = "\
mutant no-pre-vote
seed 7
length 1m
delay network usual=5ms rare=1500ms one-in=200
hardware loses-all-unsynced=true
cluster quorum=dynamic metadata.version=25 elr=false
node 1,2 broker disks=2 broker.rack=east
node 3
node 4 controller voter=false
set log.message.timestamp.type=LogAppendTime
topic orders partitions=2 replicas=2 retention.ms=5000
client shop writer orders until 50s
client red-0 member red
at 1500ms on isr-change 2 cued hold-replies one-in=2 way=out traffic=controller peers=node:3 for 2s
at 5s follower:orders-1:1 lose-power
at 9s voter adjust-clock jump=-250ms
finally leader:orders-0 pause
";

fn read(text: impl AsRef<[u8]>) -> Script {
    Script::read("p", text.as_ref()).unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

fn mistakes(text: &str) -> String {
    Script::read("p", text.as_bytes()).expect_err(text).to_string()
}

#[test]
fn reading_undoes_writing_for_every_drawn_plan() {
    for seed in 0..1_000 {
        let script = Script { plan: Plan::draw(seed, Choices::default()), mutation: Mutation::default() };
        assert_eq!(read(script.to_string()), script);
    }
}

#[test]
fn writing_undoes_reading() {
    assert_eq!(read(SAMPLE).to_string(), SAMPLE);
}

#[test]
fn one_line_is_a_whole_plan_and_defaults_are_not_written() {
    let Script { plan, .. } = read("at 5s controller kill for 10s");
    assert_eq!((plan.cluster.brokers().count(), plan.cluster.voters().count()), (3, 3));
    assert_eq!((plan.topics[0].replicas, plan.clients.len(), plan.length), (3, 2, Duration::from_secs(45)));
    assert_eq!(
        (&plan.steps[0].fault.target, &plan.steps[0].fault.action),
        (&Target::Controller, &Action::Kill)
    );

    let wordy = "seed 0\nprofile disaster\nnode 1,2,3 broker,controller voter=true disks=1\nlength 45000ms\n\
                 topic events partitions=1 replicas=3\nat 5.0s controller kill for 10000ms";
    assert_eq!(read(wordy).to_string(), "at 5s controller kill for 10s\n");
    assert_eq!(read(wordy.replace("broker,", "broker ")), read(wordy));
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), read(SAMPLE));
    for text in [
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace('\n', " \t# a comment\n\n   "),
        SAMPLE.replace(' ', " \u{a0}\t").replace('=', " = ").replace(',', ", "),
        SAMPLE.to_uppercase(),
    ] {
        assert_eq!(read(&text), read(SAMPLE), "{text:?}");
    }
}

#[test]
fn a_mistake_has_its_line_its_word_and_what_would_be_right() {
    for (text, expected) in [
        ("\nlenght 5s", "line 2: \"lenght\": did you mean length?"),
        ("at 5 controller kill", "line 1: \"5\": expected a time with its unit"),
        ("at 5s controller kil", "line 1: \"kil\": did you mean kill?"),
        ("at 5s kill node:1", "line 1: \"kill\": the target comes first"),
        ("at 5s controller", "line 1: \"controller\": expected an action: stop, kill,"),
        ("at 5s controller kill 3s", "line 1: \"3s\": does not belong here; write at TIME"),
        ("at 5s all reset for 1s", "line 1: \"for\": this action is over at once"),
        ("at 5s all cut peers=node:4", "line 1: \"peers=node:4\": no such node; expected 1, 2 or 3"),
        ("at 5s leader:event-0 kill", "line 1: \"leader:event-0\": no such topic; did you mean events?"),
        (
            "at 5s leader:events-1 kill",
            "line 1: \"leader:events-1\": no such partition; the last is events-0",
        ),
        ("at 5s cued kill", "line 1: \"cued\": this is only for the target of a step that has: on MOMENT"),
        ("at 9s all kill\nlength 5s", "line 1: \"9s\": the plan's length is 5s"),
        ("finally all wipe", "line 1: \"wipe\": expected what keeps a node out"),
        ("client w writer orders", "line 1: \"orders\": expected events"),
        ("seed 1\nseed 2", "line 2: \"seed\": line 1 has this already"),
        ("mutant none", "line 1: \"none\": no such mutant"),
        ("node 1 broker", "line 1: \"node\": no node is a voter"),
        ("node 1\nnode 1", "line 2: \"1\": there is a node 1 already"),
        ("node 1\nnode 2 voter=false", "line 2: \"voter=false\": each controller of a static quorum votes"),
        ("node 1\ntopic t replicas=2", "line 2: \"t\": 2 replicas do not fit 1 brokers"),
        ("cluster metadata.version=21 elr=true", "line 1: \"elr=true\": this metadata.version is too old"),
        ("length 99999999999999999999999h", "line 1: \"99999999999999999999999h\": expected at most 20m"),
        (
            "topic t partitions=1000000",
            "line 1: \"partitions=1000000\": expected a whole number from 1 to 32",
        ),
        (
            "set min.insync.replica=2",
            "line 1: \"min.insync.replica\": no such broker setting; did you mean min.insync.replicas?",
        ),
        ("\nset min.insync.replicas=0", "line 2: min.insync.replicas=\"0\": expected"),
        ("\nset replica.lag.time.max.ms=100", "line 2: replica.lag.time.max.ms=\"100\": expected at least"),
        ("\nset broker.session.timeout.ms=1000", "line 2: broker.heartbeat.interval.ms is 2000 and"),
        ("set num.io.threads=100000", "line 1: \"num.io.threads=100000\": the simulator runs only 1 to 256"),
        (
            "set replica.fetch.min.bytes=9\nset replica.fetch.wait.max.ms=5000",
            "line 2: replica.fetch.wait.max.ms is 5000",
        ),
        (
            "profile calm\nset replica.fetch.min.bytes=9",
            "line 1: \"calm\": the profile allows no slow request",
        ),
        ("set log.dirs=/x", "line 1: \"log.dirs\": the simulator decides the nodes' paths"),
        ("node 1 min.insync.replicas=2", "line 1: \"min.insync.replicas\": all nodes need the same value"),
        ("topic t retention.ms=soon", "line 1: \"retention.ms\": Invalid value \"soon\""),
        ("at 1s all wipe\nprofile kill", "line 2: \"kill\": the profile has no room for the step `all wipe`"),
        (
            "profile kill\nset unclean.leader.election.enable=TRUE",
            "line 1: \"kill\": the profile allows no loss",
        ),
        ("profile synced", "line 1: \"synced\": the profile needs log.flush.interval.messages=1"),
    ] {
        let found = mistakes(text);
        assert!(
            found.starts_with(&format!("p, {expected}")) && found.lines().count() == 1,
            "{text}\n{found}"
        );
    }
}

#[test]
fn mistakes_come_in_the_order_of_their_lines_and_none_follows_from_another() {
    let found = mistakes("at 1s leader:t-0 dance\ntopic t deleted=soon\nnode 4,5 disks=0\nat 2s node:5 kill");
    let lines: Vec<_> = found.lines().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(lines, ["p, line 1", "p, line 2", "p, line 3"], "{found}");
}

#[test]
fn no_mistake_shows_a_secret() {
    for text in [
        "set ssl.key.password=hunter2",
        "set my.token=hunter2",
        "ssl.key.password=hunter2\nhunter2",
        "set ssl.key.password hunter2",
    ] {
        assert!(!mistakes(text).contains("hunter2"), "{text}");
    }
}

#[test]
fn mangled_plans_never_panic_and_those_that_read_are_written_faithfully() {
    let odd =
        ["", "=", ":", ",", "-1", "0", "1.", ".s", "é", "\n", "\0", "18446744073709551616", "99999h", "none"];
    let pieces: Vec<_> = SAMPLE.split_inclusive([' ', '\n', '=', ':']).collect();
    let (mut rng, mut accepted) = (Rng::stream(0, "mangling"), 0);
    for _ in 0..5_000 {
        let mut mangled = pieces.clone();
        for _ in 0..rng.range(1..=3) {
            let choices = [rng.pick(&odd), rng.pick(&pieces)];
            mangled[rng.range(0..=pieces.len() - 1)] = rng.pick(&choices);
        }
        if let Ok(script) = Script::read("p", mangled.concat().as_bytes()) {
            assert_eq!(read(script.to_string()), script);
            accepted += 1;
        }
    }
    assert!(accepted > 0);
}

const PROPERTIES: &str = "\
node.id=7
listeners=SSL://kafka.example:9093
log.dirs=/var/lib/kafka
listener.name.ssl.plain.sasl.jaas.config=Module required
  password=\"hunter2\";
hunter2hunter2
min.insync.replicas=2
default.replication.factor = 2
unclean.leader.election.enable=True
group.initial.rebalance.delay.ms=3000
queued.max.requests=400
acme.token=hunter2
";

#[test]
fn a_properties_file_gives_its_tuning_and_accounts_for_the_rest() {
    let mut tuning = Tuning::read("own", PROPERTIES.as_bytes()).unwrap();
    let Script { plan, .. } = read::script("p", b"set min.insync.replicas=1", Some(&mut tuning)).unwrap();
    assert_eq!((plan.topics[0].replicas, plan.cluster.get("min.insync.replicas", 0)), (2, 1));
    let expected = "\
Taken from own:
  default.replication.factor=2
  unclean.leader.election.enable=true
Left out:
  addresses: listeners
  identity: node.id
  no setting at all: line 5, line 6
  not acted on by Klamm: queued.max.requests
  paths: log.dirs
  security: listener.name.ssl.plain.sasl.jaas.config
  the plan sets its own: min.insync.replicas
  the simulated clients need other values: group.initial.rebalance.delay.ms
  unknown to Klamm: acme.token
";
    assert_eq!(tuning.to_string(), expected);
}

#[test]
fn a_seed_under_settings_that_allow_loss_is_judged_accordingly() {
    for seed in 0..50 {
        let drawn = Plan::draw(seed, Choices { profile: Some(Profile::Kill), scenario: None });
        let plan = Tuning::read("own", PROPERTIES.as_bytes()).unwrap().retune(drawn).unwrap();
        assert_eq!((plan.profile, plan.cluster.timeouts().session.as_secs()), (Profile::Disaster, 9));
        assert_eq!(read(plan.to_string()).plan, plan);
    }
}

#[test]
fn a_value_that_klamm_refuses_is_reported_at_its_line_of_the_properties() {
    let mut tuning = Tuning::read("own", b"# tuning\nnum.io.threads=many").unwrap();
    let found = read::script("p", b"", Some(&mut tuning)).unwrap_err().to_string();
    assert!(found.starts_with("own, line 2: num.io.threads=\"many\": expected"), "{found}");
}

#[test]
fn properties_give_away_no_wrapped_secret_and_no_provided_value() {
    let file = b"ssl.key.password=abc\nhunter2.x\nmin.insync.replicas=${env:MIN_ISR}";
    let account = Tuning::read("own", file).unwrap().to_string();
    assert!(account.contains("a config provider supplies it: min.insync.replicas"), "{account}");
    assert!(account.contains("no setting at all: line 2") && !account.contains("hunter2"), "{account}");
}

#[test]
fn one_mistake_neither_hides_nor_garbles_another() {
    let found = Script::read("p", b"ssl.key.password=abc\nhunter2\ntopic __a\nat 1s leader:b-0 kill");
    let found = found.unwrap_err().to_string();
    assert!(found.contains("line 1") && found.contains("line 3") && !found.contains("hunter2"), "{found}");
    assert!(found.ends_with("no such topic; there is none to choose from\n"), "{found}");
}

#[test]
fn a_path_in_a_command_stays_one_word() {
    assert_eq!(shell_word("a/b.plan".as_ref()), "a/b.plan");
    assert_eq!(shell_word("it's $(x)".as_ref()), r"'it'\''s $(x)'");
    assert_eq!(shell_word("a\tb\x1b".as_ref()), r"'a'$'\t''b'$'\x1b'''");
}
