//! The episodes in which replicas move, and disks break or fill.

use klamm_protocol::TopicPartition;

use super::episodes::Episode;
use super::{AT_ONCE, Author, BLINK, MOMENT, cut};
use crate::configs::Edit;
use crate::configs::keys::THROTTLE_RATES;
use crate::plan::{Action, Alteration, Danger, Plan, Profile, Scenario, Scope, Shift, Target, Traffic, Way};

pub fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    if !plan.has_theme(Scenario::Operations) || plan.profile == Profile::Calm {
        return Vec::new();
    }
    let mut menu: Vec<(usize, Episode)> = vec![
        (12, reshuffle),
        (6, move_past_straggler),
        (6, cancel_late),
        (5, return_unseen),
        (8, interrupt_switch),
        (5, change_disk_in_truncation),
        (6, fill_disk),
        (2, throttle),
        (6, move_slowly),
    ];
    // As for any disk error.
    if !matches!(plan.profile, Profile::Budgeted | Profile::Corruption) {
        menu.push((8, break_disk));
    }
    menu
}

/// Begins a run with the episodes that need the replicas as they were created, and that other faults would spoil.
pub fn open(author: &mut Author<'_>) {
    if menu(author.plan).is_empty() || author.rng.one_in(3) {
        return;
    }
    author.now = author.now.max(author.timeouts.quorum_fetch + 3 * MOMENT);
    match author.plan.topics[0].replicas {
        1 => cancel_late(author),
        _ => change_disk_in_truncation(author),
    }
    if author.loses_power() {
        let partition = busiest(author);
        shift(author, Target::Brokers, &partition, Shift::ChangeDisk);
        author.now += MOMENT / 2;
        author.strike(Target::Leader(partition), Action::LosePower, BLINK);
    }
}

/// One that is written to throughout, and keeps all its records.
fn busiest(author: &Author<'_>) -> TopicPartition {
    TopicPartition::new(author.plan.topics[0].name.as_str(), 0)
}

fn shift(author: &mut Author<'_>, replica: Target, partition: &TopicPartition, how: Shift) {
    if !author.plan.profile.allows_move(how) {
        return;
    }
    let nth = author.rng.range(0..=3);
    author.strike(replica, Action::Move { partition: partition.clone(), how, nth }, AT_ONCE);
}

fn any_replica(author: &mut Author<'_>, partition: &TopicPartition) -> Target {
    let follower = Target::Follower(partition.clone(), author.rng.range(0..=3));
    author.rng.pick(&[Target::Leader(partition.clone()), follower])
}

/// Changes to one partition, each perhaps before the last has ended.
fn reshuffle(author: &mut Author<'_>) {
    use Shift::*;

    let (partition, longest_gap) =
        (author.any_partition(), author.rng.pick(&[4 * BLINK, MOMENT, 3 * MOMENT]));
    for _ in 0..author.rng.range(1..=5) {
        let how = author.rng.pick(&[HandOver, HandOver, Grow, Leave, Cancel, Prefer, ChangeDisk]);
        let replica = any_replica(author, &partition);
        shift(author, replica, &partition, how);
        author.wait(longest_gap);
    }
}

/// A replica that stays is out of sync while another goes.
fn move_past_straggler(author: &mut Author<'_>) {
    let Some(partition) = author.partition_with(2) else { return };
    let (leader, dropping) =
        (Target::Leader(partition.clone()), author.timeouts.replica_lag * 3 / 2 + MOMENT);
    let away = dropping + author.beyond(MOMENT);
    author.strike(
        Target::Follower(partition.clone(), 0),
        cut(Way::Both, Traffic::Replicas, Target::All),
        away,
    );
    author.now += dropping;
    let how = author.rng.pick(&[Shift::Leave, Shift::HandOver]);
    shift(author, leader, &partition, how);
    author.now += MOMENT;
}

/// A move is cancelled when a new replica has joined the ISR, and an old one has left it.
fn cancel_late(author: &mut Author<'_>) {
    let partition = busiest(author);
    let (leader, away) = (Target::Leader(partition.clone()), author.beyond(4 * MOMENT));
    // Unless this broker is a replica, it keeps the move from ending.
    let absent = author.any_broker();
    author.strike(absent, cut(Way::Both, Traffic::Replicas, Target::All), away);
    shift(author, leader.clone(), &partition, Shift::Spread);
    author.now += MOMENT;
    author.strike(leader.clone(), Action::Stop, away);
    author.now += MOMENT;
    shift(author, leader, &partition, Shift::Cancel);
}

/// A broker that is away loses its replica and is given it again.
fn return_unseen(author: &mut Author<'_>) {
    let (partition, away) = (author.any_partition(), author.beyond(author.timeouts.session));
    let (follower, outage) = (Target::Follower(partition.clone(), 0), author.outage());
    author.strike(follower.clone(), outage, away + MOMENT);
    author.now += BLINK;
    shift(author, follower, &partition, Shift::Leave);
    author.now += away;
    shift(author, Target::Leader(partition.clone()), &partition, Shift::Grow);
}

fn interrupt_switch(author: &mut Author<'_>) {
    let partition = author.any_partition();
    let (replica, crash, down) = (any_replica(author, &partition), author.crash(), author.span() / 2);
    let (action, most) = (author.rng.pick(&[crash.clone(), crash, Action::Stop]), author.rng.pick(&[4, 12]));
    shift(author, replica.clone(), &partition, Shift::ChangeDisk);
    if author.rng.one_in(3) {
        author.now += MOMENT;
        author.strike(replica, action, down);
    } else {
        author.strike(Target::Cued, action, down);
        author.on(Danger::Switching, most);
    }
    author.now += down;
}

/// A leader has a tail of its own when its log is copied, and then has to cut that and to fill it again.
fn change_disk_in_truncation(author: &mut Author<'_>) {
    let partition = busiest(author);
    let (leader, away) = (Target::Leader(partition.clone()), author.timeouts.session + 2 * MOMENT);
    author.strike(leader.clone(), cut(Way::Both, Traffic::Nodes, Target::All), away);
    author.now += BLINK;
    let early = author.up_to(MOMENT);
    author.now += away - early;
    shift(author, Target::Brokers, &partition, Shift::ChangeDisk);
    author.now += 7 * MOMENT;
}

fn fill_disk(author: &mut Author<'_>) {
    let (broker, span) = (author.any_broker(), author.span() + author.beyond(MOMENT));
    let (nth, left) = (author.rng.range(0..=2), author.rng.pick(&[0, 300, 5_000]));
    author.strike(broker.clone(), Action::FillDisk { nth, left }, span);
    meanwhile(author, broker, span);
}

fn break_disk(author: &mut Author<'_>) {
    let (broker, span) = (author.any_broker(), author.beyond(author.timeouts.session));
    let nth = author.rng.pick(&[0, 1, 1, 1, 2]);
    author.strike(broker.clone(), Action::BreakDisk { nth }, span);
    meanwhile(author, broker, span);
}

/// A broker with a bad disk restarts, or is asked to move a replica, or neither.
fn meanwhile(author: &mut Author<'_>, broker: Target, span: std::time::Duration) {
    author.wait(span / 2);
    let (partition, crash) = (author.any_partition(), author.crash());
    match author.rng.range(0..=3) {
        0 => author.strike(broker, crash, BLINK),
        1 => author.strike(broker, Action::Stop, BLINK),
        2 => shift(author, broker, &partition, Shift::ChangeDisk),
        _ => {}
    }
    author.now += span / 2;
}

/// A throttled move gives the time to change it. The topic may have neither list, and then it is quick.
fn move_slowly(author: &mut Author<'_>) {
    let partition = busiest(author);
    let key = author.rng.pick(&THROTTLE_RATES[..2]);
    set_rate(author, key, Edit::Set("8000".into()));
    author.now += MOMENT;
    let second = author.rng.pick(&[Shift::Cancel, Shift::HandOver, Shift::Leave, Shift::Prefer]);
    for how in [Shift::HandOver, second] {
        let replica = any_replica(author, &partition);
        shift(author, replica, &partition, how);
        author.wait(4 * MOMENT);
    }
    set_rate(author, key, Edit::Set("200000".into()));
}

fn throttle(author: &mut Author<'_>) {
    let (key, rate) = (author.rng.pick(&THROTTLE_RATES), author.rng.pick(&["30000", "30000", "200000"]));
    let edit = if author.rng.one_in(5) { Edit::Delete } else { Edit::Set(rate.into()) };
    set_rate(author, key, edit);
}

fn set_rate(author: &mut Author<'_>, key: &str, edit: Edit) {
    let (broker, alteration) =
        (author.any_broker(), Alteration::new(Scope::Cluster, vec![(key.to_owned(), edit)]));
    author.strike(broker, Action::Alter(alteration), AT_ONCE);
}
