//! The range assignor. Static members come first, by instance id, so a restart moves nothing.

use super::{Partitions, Task};

pub(super) fn assign(task: &Task) -> Vec<Partitions> {
    let mut shares = vec![Vec::new(); task.members.len()];
    for mut pool in task.pools() {
        pool.members.sort_by_key(|&member| {
            let instance_id = task.members[member].instance_id;
            (instance_id.is_none(), instance_id)
        });
        for (topic, count) in pool.topics.iter().map(|&topic| task.topics[topic]) {
            let mut left = 0..count;
            let (each, extra) = (left.len() / pool.members.len(), left.len() % pool.members.len());
            for (rank, &member) in pool.members.iter().enumerate().take(left.len()) {
                let run = left.by_ref().take(each + usize::from(rank < extra));
                shares[member].extend(run.map(|index| (topic, index)));
            }
        }
    }
    shares.into_iter().map(Partitions::from_iter).collect()
}
