//! Moving one member towards its target. It gives up partitions first, and gains only what nobody else holds.

use klamm_hooks::probe;
use klamm_protocol::TopicId;

use super::member::{Grants, Holding, Partition, Partitions, Subscription};
use super::{Change, ConsumerGroup, Draft, MemberId};
use crate::Topics;

impl ConsumerGroup {
    /// `owned` is what the member says that it has, if it says. A topic that it has `resubscribed` away from
    /// goes at once, without waiting for the next target.
    pub(super) fn reconcile(
        &mut self,
        id: &MemberId,
        owned: Option<&Partitions>,
        resubscribed: bool,
        topics: &dyn Topics,
        draft: &mut Draft,
    ) {
        let now = self.holding(id);
        if now.has_reached(self.target_epoch()) && !resubscribed {
            return;
        }
        let next = self.next_holding(id, owned, topics);
        let is_the_same = (next.epoch, &next.assigned, &next.revoking, next.is_waiting)
            == (now.epoch, &now.assigned, &now.revoking, now.is_waiting);
        if !is_the_same || !self.stored.holdings.contains_key(id) {
            self.change(Change::Holding(id.clone(), Some(next)), draft);
        }
    }

    fn next_holding(&self, id: &str, owned: Option<&Partitions>, topics: &dyn Topics) -> Holding {
        let (now, subscription) = (self.holding(id), &self.stored.members[id].subscription);
        let target = self.stored.targets.get(id);
        let is_subscribed = |(topic, _): &Partition| self.covers(subscription, *topic, topics);
        let still_owns = |grants: &Grants| {
            !grants.is_empty() && owned.is_none_or(|owned| grants.keys().any(|held| owned.contains(held)))
        };
        let split = |keeps: &dyn Fn(&Partition) -> bool| -> (Grants, Grants) {
            now.assigned.iter().map(|(partition, at)| (*partition, *at)).partition(|(held, _)| keeps(held))
        };

        if still_owns(&now.revoking) {
            let (assigned, mut revoking) = split(&is_subscribed);
            revoking.extend(&now.revoking);
            return Holding { assigned, revoking, ..*now };
        }
        let (mut assigned, revoking) =
            split(&|held| target.is_some_and(|target| target.contains(held)) && is_subscribed(held));
        if still_owns(&revoking) {
            return Holding {
                epoch: now.epoch,
                previous_epoch: now.epoch,
                assigned,
                revoking,
                is_waiting: false,
            };
        }
        let (epoch, mut is_waiting) = (self.target_epoch(), false);
        for partition in target.into_iter().flatten().filter(|partition| is_subscribed(partition)) {
            if assigned.contains_key(partition) {
                continue;
            }
            if now.revoking.contains_key(partition) {
                probe!("group.revoked_partition_regained");
            } else if self.is_held(partition) {
                is_waiting = true;
                continue;
            }
            assigned.insert(*partition, epoch);
        }
        Holding { epoch, previous_epoch: now.epoch, assigned, revoking: Grants::new(), is_waiting }
    }

    /// Whether all that a waiting member lacks has been released.
    pub(super) fn has_waited_enough(&self, id: &str) -> bool {
        let holding = self.holding(id);
        let target = self.stored.targets.get(id).into_iter().flatten();
        holding.is_waiting
            && !target
                .filter(|wanted| !holding.assigned.contains_key(wanted))
                .any(|wanted| self.is_held(wanted))
    }

    pub(super) fn is_held(&self, partition: &Partition) -> bool {
        self.tallies.held.count(partition) > 0
    }

    fn covers(&self, subscription: &Subscription, topic: TopicId, topics: &dyn Topics) -> bool {
        topics.name_of(topic).is_some_and(|name| {
            subscription.topics.contains(name)
                || self.matches_of(subscription).is_some_and(|all| all.contains(name))
        })
    }
}
