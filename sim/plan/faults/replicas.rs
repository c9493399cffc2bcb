//! The episodes that aim at one partition's leader, followers and ISR.

use std::time::Duration;

use klamm_runtime::sim::Blockage;
use klamm_server::ISR_CHANGE_TIMEOUT;

use super::{Author, BLINK, MOMENT, cut, hold_requests, refusal};
use crate::plan::{Action, Danger, Target, Traffic, Way};

/// Time for a few writes to arrive, and for held packets to be sent again.
const FEW_WRITES: Duration = Duration::from_millis(220);

/// A partition's leaders go one after another, each perhaps with writes that nobody has copied.
pub fn topple_leaders(author: &mut Author<'_>) {
    let leader = Target::Leader(author.any_partition());
    for _ in 0..author.rng.range(2..=4) {
        if author.rng.one_in(2) {
            let span = author.beyond(MOMENT);
            author.strike(leader.clone(), cut(Way::Both, Traffic::Replicas, Target::All), span);
            author.wait(span);
        }
        let (action, span) = (author.outage(), author.span());
        author.strike(leader.clone(), action, span);
        let most = author.rng.pick(&[MOMENT, author.timeouts.session * 3 / 2]);
        author.now += most / 2;
        author.wait(most / 2);
    }
}

/// The followers drop out of the ISR, and then the last replica standing falls.
pub fn starve_isr(author: &mut Author<'_>) {
    let (leader, alone) =
        (Target::Leader(author.any_partition()), author.beyond(author.timeouts.replica_lag));
    let (crash, down) = (author.crash(), author.span());
    author.strike(leader.clone(), cut(Way::Both, Traffic::Replicas, Target::All), alone + MOMENT);
    author.now += alone;
    author.strike(leader, crash, down);
    author.now += down;
}

/// A follower leaves the ISR and comes back, while the leader's requests or their replies are slow.
pub fn meddle_with_isr_change(author: &mut Author<'_>) {
    let (partition, away) = (author.any_partition(), author.beyond(author.timeouts.replica_lag));
    let (follower, action) = (Target::Follower(partition, author.rng.range(0..=3)), author.outage());
    let cut_off = cut(Way::Both, Traffic::Replicas, Target::All);
    let action = author.rng.pick(&[action, cut_off.clone()]);
    author.strike(follower, action, away);
    if !author.rng.one_in(3) {
        author.now += away;
    }
    let one_in = author.rng.pick(&[1, 1, 2]);
    let (blockage, way) = author
        .rng
        .pick(&[(Blockage::Requests { one_in }, Way::Out), (Blockage::Replies { one_in }, Way::In)]);
    let span = author.span() + author.span();
    author.strike(
        Target::Cued,
        Action::Block { blockage, way, traffic: Traffic::Controller, peers: Target::All },
        span,
    );
    author.on(Danger::IsrChange, 1);
    if !author.rng.one_in(3) {
        let (crash, down) = (author.crash(), author.span() / 2);
        let action = author.rng.pick(&[crash, cut_off]);
        author.strike(Target::Cued, action, down);
        author.on(Danger::Joining, 1);
    }
    author.now += span;
}

/// Leadership moves on while nobody can copy anything, so that each replica gets an epoch of its own.
pub fn split_logs(author: &mut Author<'_>) {
    let (partition, turns) = (author.any_partition(), author.rng.range(2..=3));
    let (turn, lead) = (author.timeouts.session + MOMENT, author.up_to(2 * MOMENT));
    // One follower falls behind first.
    let follower = Target::Follower(partition.clone(), 0);
    author.strike(follower, cut(Way::Both, Traffic::Replicas, Target::All), lead + MOMENT);
    author.now += lead;
    author.strike(Target::Brokers, cut(Way::Both, Traffic::Replicas, Target::All), turn * turns);
    for _ in 0..turns {
        author.strike(
            Target::Leader(partition.clone()),
            cut(Way::Both, Traffic::Controller, Target::All),
            turn,
        );
        author.now += turn;
    }
}

/// The connection breaks under the next request to change an ISR.
pub fn lose_isr_change(author: &mut Author<'_>) {
    let (blockage, traffic) = (Blockage::Refusal, Traffic::Controller);
    author.strike(
        Target::Cued,
        Action::Block { blockage, way: Way::Out, traffic, peers: Target::All },
        BLINK,
    );
    author.on(Danger::IsrChange, 1);
}

/// The request to admit a follower arrives after that has crashed again, and before it has fetched again.
pub fn outdate_isr_change(author: &mut Author<'_>) {
    let follower = Target::Follower(author.any_partition(), author.rng.range(0..=3));
    let (action, down) = (author.crash(), author.span());
    author.strike(follower, action, down);
    author.now += down;
    let late = author.timeouts.session + author.beyond(2 * MOMENT);
    author.strike(Target::Cued, hold_requests(Way::Out, Traffic::Controller, Target::All), late);
    author.on(Danger::IsrChange, 1);
    let (crash, down) = (author.crash(), author.up_to(MOMENT));
    for (action, span) in [(crash, down), (cut(Way::Both, Traffic::Replicas, Target::All), late + MOMENT)] {
        author.strike(Target::Cued, action, span);
        author.on(Danger::Joining, 1);
    }
    author.now += late;
}

/// The request to admit a follower arrives after its retry. The retry finds that follower fenced, and the request finds
/// the same process of it active again, and far behind.
pub fn overtake_isr_change(author: &mut Author<'_>) {
    let follower = Target::Follower(author.any_partition(), author.rng.range(0..=3));
    let away = author.timeouts.replica_lag * 3 / 2 + MOMENT;
    author.strike(follower, cut(Way::Both, Traffic::Replicas, Target::All), away);
    author.now += away;
    let fenced = ISR_CHANGE_TIMEOUT + author.beyond(MOMENT);
    let late = fenced + author.timeouts.session / 2 + 2 * MOMENT;
    author.strike(Target::Cued, hold_requests(Way::Out, Traffic::Controller, Target::All), late);
    author.on(Danger::IsrChange, 1);
    for (traffic, span) in [(Traffic::Controller, fenced), (Traffic::Replicas, late + 2 * MOMENT)] {
        author.strike(Target::Cued, cut(Way::Both, traffic, Target::All), span);
        author.on(Danger::Joining, 1);
    }
    author.now += late;
}

/// A leader's reply to a straggler is slow, and has records that its heir lacks. By the time that it arrives, the
/// leader has been deposed and has cut its log, and the straggler knows nothing of that.
pub fn outdate_reply(author: &mut Author<'_>) {
    let Some(partition) = author.partition_with(3) else { return };
    let [heir, straggler] = [0, 1].map(|nth| Target::Follower(partition.clone(), nth));
    let leader = Target::Leader(partition);
    let (deposal, takes) = match author.plan.cluster.get("klamm.fast.failover", true) {
        true => (refusal(Traffic::Replicas, Target::Controller), MOMENT / 3),
        false => (cut(Way::Both, Traffic::Controller, Target::All), author.timeouts.session),
    };
    let late = FEW_WRITES + takes + 2 * MOMENT;
    author.strike(leader.clone(), hold_requests(Way::In, Traffic::Replicas, heir), 3 * FEW_WRITES + takes);
    author.strike(
        leader.clone(),
        hold_requests(Way::In, Traffic::Replicas, straggler.clone()),
        FEW_WRITES + BLINK,
    );
    author.now += FEW_WRITES;
    let (blockage, peers) = (Blockage::Replies { one_in: 1 }, straggler.clone());
    author.strike(
        leader.clone(),
        Action::Block { blockage, way: Way::Out, traffic: Traffic::Replicas, peers },
        late,
    );
    author.now += FEW_WRITES;
    author.strike(straggler, cut(Way::Both, Traffic::Controller, Target::All), late + MOMENT);
    author.now += BLINK;
    author.strike(leader, deposal, takes);
    author.now += late;
}
