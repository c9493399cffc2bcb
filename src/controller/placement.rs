//! Where the replicas of new partitions go, and the record that a new partition starts with.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use klamm_metadata::{Broker, Image};
use klamm_protocol::records::metadata::PartitionRecord;
use klamm_protocol::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Refusal, TopicId};
use rand::{Rng, RngExt};

/// The brokers of one rack. Those that name no rack count as one more.
#[derive(Default)]
struct Rack {
    active: Vec<NodeId>,
    fenced: Vec<NodeId>,
    /// How many followers it has been given for leaders in other racks.
    given: usize,
}

impl Rack {
    fn len(&self) -> usize {
        self.active.len() + self.fenced.len()
    }

    /// Its `nth` choice of follower for one partition, whose leader is at `leader` if it is in this rack.
    fn follower(&self, nth: usize, leader: Option<usize>, turn: usize) -> NodeId {
        let count = self.active.len();
        let candidates = count - usize::from(leader.is_some());
        match leader {
            _ if nth >= candidates => self.fenced[(turn + nth) % self.fenced.len()],
            Some(leader) => self.active[(leader + 1 + (turn + nth) % candidates) % count],
            None => self.active[(turn + nth) % count],
        }
    }
}

/// Spreads `partitions` sets of `copies` replicas over the brokers, starting at a random one (KIP-36).
///
/// Leaders go round the active brokers in turn, changing rack at each step. No rack gets a second replica of a
/// partition before each has one. A leader's followers change on each lap, so that one broker's load passes
/// to many when it fails. As in Kafka, a fenced broker is used only when its rack has no other, and never
/// first: a topic can be made while a broker restarts.
pub(crate) fn place(
    image: &Image,
    partitions: usize,
    copies: usize,
    random: &mut impl Rng,
) -> Result<Vec<Vec<NodeId>>, Refusal> {
    let mut racks = racks(image);
    let mut leaders: Vec<(usize, usize)> = (racks.iter().enumerate())
        .flat_map(|(home, rack)| (0..rack.active.len()).map(move |rank| (rank, home)))
        .collect();
    leaders.sort_unstable();
    let usable: usize = racks.iter().map(Rack::len).sum();
    if leaders.is_empty() || copies > usable {
        let reason = match leaders.len() {
            0 => "no broker is unfenced and open to new replicas".to_owned(),
            _ => format!("the cluster has only {usable} usable broker(s)"),
        };
        let message = format!("A replication factor of {copies} cannot be met: {reason}.");
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let (start, shift) = (random.random_range(0..leaders.len()), random.random_range(0..leaders.len()));
    let mut assignment = Vec::new();
    for index in 0..partitions {
        let ((rank, home), lap) = (leaders[(start + index) % leaders.len()], shift + index / leaders.len());
        assignment.push(replicas_led_by(&mut racks, (home, rank), lap, copies));
    }
    Ok(assignment)
}

/// Deals the followers out to the racks in turn, the leader's own last. There are enough brokers.
fn replicas_led_by(
    racks: &mut [Rack],
    (home, rank): (usize, usize),
    lap: usize,
    copies: usize,
) -> Vec<NodeId> {
    let others = racks.len() - 1;
    let visited = (0..others.min(copies)).map(|step| (home + 1 + (lap + rank + step) % others) % racks.len());
    // Each rack with how far its choices are rotated, and how many of them have been taken.
    let mut queue: VecDeque<_> = visited.map(|at| (at, racks[at].given + lap / others, 0)).collect();
    queue.push_back((home, lap, 0));
    let mut replicas = vec![racks[home].active[rank]];
    while replicas.len() < copies
        && let Some((at, turn, taken)) = queue.pop_front()
    {
        let (rack, leader) = (&mut racks[at], (at == home).then_some(rank));
        if taken + usize::from(leader.is_some()) < rack.len() {
            replicas.push(rack.follower(taken, leader, turn));
            rack.given += usize::from(leader.is_none());
            queue.push_back((at, turn, taken + 1));
        }
    }
    replicas
}

fn racks(image: &Image) -> Vec<Rack> {
    let mut by_name = BTreeMap::<_, Rack>::new();
    // A broker that has stopped keeps its mark of a controlled shutdown, and counts as any other fenced one.
    for broker in image.brokers().filter(|it| (it.fenced || it.is_active()) && it.takes_new_replicas()) {
        let rack = by_name.entry(&broker.rack).or_default();
        if broker.fenced { &mut rack.fenced } else { &mut rack.active }.push(broker.id);
    }
    by_name.into_values().collect()
}

/// Checks replicas that a client chose for one partition. `copies` is how many the topic's others have.
pub(crate) fn check_chosen(image: &Image, replicas: &[NodeId], copies: usize) -> Result<(), Refusal> {
    check_brokers(image, replicas)?;
    let problem = if replicas.len() != copies {
        format!("An assignment has {} replica(s), but other partitions have {copies}.", replicas.len())
    } else if !replicas.iter().any(|&id| image.broker(id).is_some_and(Broker::is_active)) {
        "Every broker of an assignment is fenced or shutting down.".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, problem))
}

/// Checks that `replicas` are distinct registered brokers.
pub(crate) fn check_brokers(image: &Image, replicas: &[NodeId]) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    let problem = if replicas.is_empty() {
        "An assignment needs at least one replica.".to_owned()
    } else if let Some(id) = replicas.iter().find(|&&id| image.broker(id).is_none()) {
        format!("An assignment names broker {id}, which is not registered.")
    } else if let Some(id) = replicas.iter().find(|&&id| !seen.insert(id)) {
        format!("An assignment names broker {id} twice.")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, problem))
}

/// A new partition on `replicas`, which came from [`place`] or passed [`check_chosen`].
pub(crate) fn new_partition(
    image: &Image,
    topic_id: TopicId,
    index: i32,
    replicas: Vec<NodeId>,
) -> PartitionRecord {
    let brokers = || replicas.iter().map(|&id| image.broker(id).expect("a replica is registered"));
    let isr: Vec<_> = brokers().filter(|broker| broker.is_active()).map(|broker| broker.id).collect();
    PartitionRecord {
        partition_id: index,
        topic_id,
        leader: *isr.first().expect("a replica is active"),
        isr: isr.iter().map(|id| id.0).collect(),
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        directories: brokers().map(first_directory).collect(),
        replicas,
        ..Default::default()
    }
}

/// A broker with several directories makes its own choice (KIP-858).
pub(crate) fn first_directory(broker: &Broker) -> DirectoryId {
    match broker.directories[..] {
        [] => DirectoryId::MIGRATING,
        [only] => only,
        _ => DirectoryId::UNASSIGNED,
    }
}
