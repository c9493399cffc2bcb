//! Changes of settings: a steady stream of random ones, and episodes in which they meet a fault.

use std::time::Duration;

use klamm_protocol::TopicPartition;

use super::episodes::Episode;
use super::{AT_ONCE, Author, BLINK, MOMENT, cut};
use crate::configs::Edit;
use crate::configs::keys::{MIN_ISR, UNCLEAN_ELECTION};
use crate::plan::themes::configs::{TUNED, draw_alteration};
use crate::plan::{
    Action, Alteration, Danger, EXTRA_PORT, EXTRA_PORTS, Plan, Profile, Scenario, Scope, Target, Traffic, Way,
};

/// By then most runs have their topics.
const TOPICS_CREATED: Duration = Duration::from_millis(2_500);

pub fn menu(plan: &Plan) -> Vec<(usize, Episode)> {
    let mut menu: Vec<(usize, Episode)> = Vec::new();
    if plan.has_theme(Scenario::ConfigPropagation) && plan.profile != Profile::Calm {
        menu.extend([(5, alter_and_restart as Episode), (4, alter_in_absence), (4, alter_in_failover)]);
        menu.push((2, move_listener));
    }
    if moves_minimum(plan) {
        menu.extend([(4, raise_unheard as Episode), (3, lower_unheard), (3, alter_below_minimum)]);
    }
    menu
}

/// Whether min ISR may change amid faults. A budget counts on the ELR, which a new minimum clears.
fn moves_minimum(plan: &Plan) -> bool {
    plan.has_theme(Scenario::ConfigPropagation) && !matches!(plan.profile, Profile::Calm | Profile::Budgeted)
}

/// Changes at all times, whatever else goes on.
pub fn sprinkle(author: &mut Author<'_>) {
    let opening = if moves_minimum(author.plan) { open(author) } else { Duration::ZERO };
    let longest_gap = Duration::from_millis(author.rng.pick(&[600, 1_500, 4_000]));
    author.now = Duration::ZERO;
    while author.now < author.plan.length && author.plan.has_theme(Scenario::ConfigPropagation) {
        author.wait(longest_gap);
        // Several at one moment race each other, and can share a batch.
        for _ in 0..author.rng.pick(&[1, 1, 1, 3]) {
            alter(author);
            author.steps.pop_if(|step| {
                step.at < opening && matches!(&step.fault.action, Action::Alter(it) if it.moves(MIN_ISR))
            });
        }
    }
}

/// Puts the episodes that try the ELR before all others, and gives their end. They are long, and any fault spoils them.
fn open(author: &mut Author<'_>) -> Duration {
    if !author.plan.cluster.has_elr || cast(author).is_none() {
        return Duration::ZERO;
    }
    let (others, mut end) = (author.steps.len(), Duration::ZERO);
    let episodes: &[Episode] =
        if author.rng.one_in(4) { &[lower_unheard] } else { &[raise_unheard, lower_unheard] };
    for episode in episodes {
        let before = author.steps.len();
        author.now = TOPICS_CREATED.max(end + 2 * MOMENT);
        episode(author);
        match author.now <= author.plan.length * 3 / 4 {
            true => end = Duration::from_millis(author.now.as_millis() as u64),
            false => author.steps.truncate(before),
        }
    }
    // The clocks are set at the very start.
    author.steps[..others].iter_mut().filter(|step| !step.at.is_zero()).for_each(|step| step.at += end);
    end
}

fn alter(author: &mut Author<'_>) {
    let broker = author.any_broker();
    alter_through(author, broker);
}

fn alter_through(author: &mut Author<'_>, broker: Target) {
    let alteration = draw_alteration(&mut author.rng, author.plan);
    author.strike(broker, Action::Alter(alteration), AT_ONCE);
}

fn set(author: &mut Author<'_>, broker: Target, key: &str, value: impl ToString) {
    let edits = vec![(key.to_owned(), Edit::Set(value.to_string()))];
    author.strike(broker, Action::Alter(Alteration::new(Scope::Topic(TUNED.into()), edits)), AT_ONCE);
}

/// A broker has to come back with what it was given, also if it went while it took that up.
fn alter_and_restart(author: &mut Author<'_>) {
    let (broker, crash, down) = (author.any_broker(), author.crash(), author.span() / 2);
    for _ in 0..author.rng.range(1..=3) {
        alter_through(author, broker.clone());
    }
    let most = author.rng.pick(&[BLINK, 2 * MOMENT]);
    author.wait(most);
    let action = author.rng.pick(&[crash, Action::Stop]);
    author.strike(broker, action, down);
    author.now += down;
}

/// A broker gets many changes at once, or in a snapshot.
fn alter_in_absence(author: &mut Author<'_>) {
    let (broker, action, span) =
        (author.any_broker(), author.outage(), author.beyond(author.timeouts.session));
    let action = if author.rng.one_in(3) { Action::StallMetadata } else { action };
    let fenced = author.now + author.timeouts.session;
    author.strike(broker, action, span);
    for _ in 0..5 {
        author.wait(span / 4);
        alter(author);
    }
    // A partition that only this broker has is without an ISR by now, and must keep its ELR.
    if moves_minimum(author.plan) {
        let edits = vec![(MIN_ISR.to_owned(), Edit::Set(author.rng.range(1..=2).to_string()))];
        let other = author.any_broker();
        author.now = author.now.max(fenced);
        author.strike(other, Action::Alter(Alteration::new(Scope::Cluster, edits)), AT_ONCE);
    }
}

/// A broker is asked for a port again while the listener that it had there is on its way out.
fn move_listener(author: &mut Author<'_>) {
    let (broker, [port, other]) = (author.any_broker(), EXTRA_PORTS.map(|port| Edit::Set(port.to_string())));
    let away = author.rng.pick(&[other, Edit::Delete]);
    let (soon, later) = (author.up_to(4 * BLINK), author.up_to(10 * BLINK));
    for (edit, gap) in [(port.clone(), MOMENT), (away, soon), (port.clone(), later), (port, AT_ONCE)] {
        let alteration = Alteration::new(Scope::Broker, vec![(EXTRA_PORT.to_owned(), edit)]);
        author.strike(broker.clone(), Action::Alter(alteration), AT_ONCE);
        author.now += gap;
    }
}

/// The controller goes with a change in its hands, or is deposed and still takes some.
fn alter_in_failover(author: &mut Author<'_>) {
    let (action, span) = (author.outage(), author.beyond(author.timeouts.quorum_fetch));
    let action = author.rng.pick(&[action, cut(Way::Both, Traffic::Controller, Target::Voters)]);
    alter(author);
    author.wait(BLINK);
    author.strike(Target::Controller, action, span);
    for _ in 0..3 {
        author.wait(span / 2);
        alter(author);
    }
    alter(author);
    author.on(Danger::ControllerActive, 1);
}

/// The leader and a follower of a partition of the tuned topic, and its number of replicas, if that is above one.
fn cast(author: &mut Author<'_>) -> Option<(Target, Target, i16)> {
    let topic = author.plan.topics.iter().find(|topic| topic.name == TUNED && topic.replicas > 1)?;
    let partition = TopicPartition::new(TUNED, author.rng.range(0..=topic.partitions - 1));
    Some((Target::Leader(partition.clone()), Target::Follower(partition, 0), topic.replicas))
}

/// Min ISR rises while a leader hears no metadata, and that leader then asks to drop a follower. The controller
/// would take the follower for eligible, while the leader commits without it.
fn raise_unheard(author: &mut Author<'_>) {
    let Some((leader, follower, replicas)) = cast(author) else { return };
    let span = 2 * author.timeouts.replica_lag + 2 * MOMENT;
    set(author, leader.clone(), MIN_ISR, 1);
    author.now += MOMENT;
    author.strike(leader.clone(), Action::StallMetadata, span);
    author.now += BLINK;
    set(author, follower.clone(), MIN_ISR, replicas);
    author.strike(follower, cut(Way::Both, Traffic::Replicas, leader), span);
    author.now += span;
}

/// A leader with writes that it may not commit hears at once that it is deposed, and that min ISR has fallen.
fn lower_unheard(author: &mut Author<'_>) {
    let Some((leader, _)) = fall_below_minimum(author, 2 * author.timeouts.session) else { return };
    let deposed = author.timeouts.session + author.timeouts.quorum_fetch;
    author.strike(leader.clone(), cut(Way::Both, Traffic::Nodes, Target::All), deposed + 3 * MOMENT);
    author.now += deposed;
    // By now the role is its successor's.
    set(author, leader, MIN_ISR, 1);
    author.now += 3 * MOMENT;
}

/// Min ISR or unclean election changes while a partition has an ELR, and perhaps no leader.
fn alter_below_minimum(author: &mut Author<'_>) {
    let down = author.beyond(author.timeouts.session);
    let Some((leader, follower)) = fall_below_minimum(author, down) else { return };
    if author.rng.one_in(2) {
        let outage = author.outage();
        author.strike(leader, outage, down);
    }
    author.wait(down);
    match author.plan.profile == Profile::Disaster && author.rng.one_in(2) {
        true => set(author, follower, UNCLEAN_ELECTION, true),
        false => {
            let minimum = author.rng.range(1..=4);
            set(author, follower, MIN_ISR, minimum);
        }
    }
}

/// Min ISR rises to all replicas, and one drops out for `span`. Gives the leader and that follower.
fn fall_below_minimum(author: &mut Author<'_>, span: Duration) -> Option<(Target, Target)> {
    let (leader, follower, replicas) = cast(author)?;
    let dropping = author.timeouts.replica_lag * 3 / 2 + MOMENT;
    set(author, leader.clone(), MIN_ISR, replicas);
    author.now += MOMENT;
    author.strike(follower.clone(), cut(Way::Both, Traffic::Replicas, leader.clone()), dropping + span);
    author.now += dropping;
    Some((leader, follower))
}
