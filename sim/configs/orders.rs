//! M5 and K3: administrators' requests against the committed metadata log, which is the one order of them all.
//!
//! - Each change in the log is the whole effect of a request that was under way, and was not refused.
//! - A request has one effect at most, unless a broker has had to send it to the controller again.
//! - An acknowledged request has its place between the moments at which it was sent and answered: its effect was
//!   committed then, or the committed state was at some time what it asked for.
//!
//! A batch can hold several decisions, and two requests can ask for the same. So the changes are first cut into
//! effects, and those are then matched with the requests that could have had them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use klamm_metadata::{ELR_VERSION, METADATA_VERSION};
use klamm_protocol::TopicId;
use klamm_protocol::records::metadata::MetadataRecord;

use super::keys::MIN_ISR;
use super::stored::{Change, PARTITIONS, Resource, Stored, Values};
use super::wish::{Deed, Wish};
use crate::ghost::{Verdict, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrderId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Granted,
    Refused,
    /// It may have taken effect, or may yet.
    Unsure,
}

struct Order {
    client: String,
    wish: Wish,
    answer: Answer,
    is_resent: bool,
    /// Before its answer, the committed state has been what it asks for.
    was_satisfied: bool,
    /// Those that it may have had. It has a place for the first `timely` of them, which came before its answer.
    effects: Vec<usize>,
    timely: usize,
}

/// A change, with the state that it met.
struct Step {
    change: Change,
    before: Values,
    removed: Option<TopicId>,
}

#[derive(Default)]
pub struct Orders {
    stored: Stored,
    orders: Vec<Order>,
    /// For each effect, the orders that may have had it.
    effects: Vec<Vec<usize>>,
}

impl Orders {
    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// A request that only validates, or that is invalid, is not told of: then nothing explains an effect of it.
    pub fn sent(&mut self, client: &str, wish: Wish) -> OrderId {
        let was_satisfied = is_satisfied(&wish, self.stored.of(&wish.resource));
        let (client, answer, effects) = (client.to_owned(), Answer::Unsure, Vec::new());
        self.orders.push(Order { client, wish, answer, is_resent: false, was_satisfied, effects, timely: 0 });
        OrderId(self.orders.len() - 1)
    }

    /// A broker sends one of this client's requests again, not knowing what became of its first attempt.
    pub fn resent(&mut self, client: &str) {
        let open = self.orders.iter_mut().filter(|it| it.client == client && it.answer == Answer::Unsure);
        open.for_each(|order| order.is_resent = true);
    }

    pub fn answered(&mut self, OrderId(index): OrderId, answer: Answer) -> Verdict {
        let order = &mut self.orders[index];
        (order.answer, order.timely) = (answer, order.effects.len());
        let Order { client, wish, .. } = &self.orders[index];
        let is_repeatable = |order: &Order| matches!(order.wish.deed, Deed::Edit(_) | Deed::Replace(_));
        let has_place = match &self.orders[index] {
            _ if answer != Answer::Granted => true,
            order if is_repeatable(order) => order.was_satisfied,
            _ => {
                let granted = self.orders.iter().filter(|it| it.answer == answer && !is_repeatable(it));
                each_has_its_own(granted.map(|order| order.effects[..order.timely].to_vec()).collect())
            }
        };
        require!(
            "M5",
            has_place,
            "{client} is granted {:?} of {}, which has no place in the metadata that was committed meanwhile",
            wish.deed,
            wish.resource
        );
        require!(
            "K3",
            self.effects_have_causes(),
            "{client} is refused {:?} of {}, which has taken effect",
            wish.deed,
            wish.resource
        );
        Ok(())
    }

    /// Takes records that are committed together, and says whether they change anything.
    pub fn committed(&mut self, records: &[MetadataRecord]) -> Verdict<bool> {
        let is_new_cluster = self.stored.get(&Resource::Features, METADATA_VERSION).is_none();
        let steps: Vec<_> = records.iter().filter_map(|record| self.step(record)).collect();
        let mut next = 0;
        while next < steps.len() {
            let end = match is_new_cluster || is_own_doing(&steps[next].change) {
                true => next + 1,
                false => self.explain(&steps, next)?,
            };
            self.note_state(&steps[end - 1]);
            next = end;
            for step in steps[end..].iter().take_while(|_| turns_elr_on(&steps[end - 1])).take_while(unifies)
            {
                self.note_state(step);
                next += 1;
            }
        }
        Ok(!steps.is_empty())
    }

    fn step(&mut self, record: &MetadataRecord) -> Option<Step> {
        let (change, before) = self.stored.apply(record)?;
        let removed = if let MetadataRecord::RemoveTopic(it) = record { Some(it.topic_id) } else { None };
        Some(Step { change, before, removed })
    }

    /// Finds the effect that begins with the step at `start`, and gives its end.
    fn explain(&mut self, steps: &[Step], start: usize) -> Verdict<usize> {
        let open =
            self.orders.iter().enumerate().filter(|(_, it)| it.answer == Answer::Unsure || it.is_resent);
        let fits = open.filter_map(|(index, order)| Some((extent(&order.wish, steps, start)?, index)));
        let fits: Vec<_> = fits.collect();
        let Change { resource, key, .. } = &steps[start].change;
        let is_setting = matches!(resource, Resource::Cluster | Resource::Broker(_) | Resource::Quota(_))
            || matches!(resource, Resource::Topic(_)) && key.as_ref().is_some_and(|key| key != PARTITIONS);
        let invariant = if is_setting { "K3" } else { "M5" };
        let extent =
            fits.iter().map(|(extent, _)| extent.end).max().map_or(start..steps.len(), |end| start..end);
        let changes = Vec::from_iter(steps[extent.clone()].iter().map(|step| step.change.clone()));
        let causes = Vec::from_iter(fits.iter().filter(|(it, _)| *it == extent).map(|&(_, index)| index));
        require!(
            invariant,
            !causes.is_empty(),
            "no request that is under way asks for just this: {changes:?}"
        );
        // Where one request asks for the first part of what another does, it may have come first.
        fits.iter().for_each(|(shorter, _)| self.note_state(&steps[shorter.end - 1]));
        causes.iter().for_each(|&index| self.orders[index].effects.push(self.effects.len()));
        self.effects.push(causes);
        require!("M5", self.effects_have_causes(), "a request takes effect twice: {changes:?}");
        Ok(extent.end)
    }

    fn effects_have_causes(&self) -> bool {
        let is_free = |causes: &&Vec<usize>| causes.iter().any(|&index| self.orders[index].is_resent);
        let standing = |causes: &Vec<usize>| {
            causes.iter().copied().filter(|&index| self.orders[index].answer != Answer::Refused).collect()
        };
        let bound = self.effects.iter().filter(|causes| !is_free(causes));
        each_has_its_own(bound.map(standing).collect())
    }

    /// The state after this step, which ends an effect, can be seen.
    fn note_state(&mut self, Step { change, before, .. }: &Step) {
        let mut after = before.clone();
        change.apply_to(&mut after);
        for order in self.orders.iter_mut().filter(|order| order.wish.resource == change.resource) {
            order.was_satisfied |= is_satisfied(&order.wish, &after);
        }
    }
}

fn is_satisfied(wish: &Wish, values: &Values) -> bool {
    wish.outcome(values).as_ref() == Some(values)
}

/// The steps from `start` on that are the whole effect of `wish`, if there are such.
fn extent(wish: &Wish, steps: &[Step], start: usize) -> Option<Range<usize>> {
    let Step { before, removed, .. } = &steps[start];
    if matches!(wish.deed, Deed::Delete(id @ Some(_)) if id != *removed) {
        return None;
    }
    let (wanted, mut state) = (wish.outcome(before)?, before.clone());
    // An effect writes a setting once, so a second value begins the next.
    let mut written = BTreeSet::new();
    let is_part = |Step { change, .. }: &&Step| {
        let key = change.key.clone().filter(|key| key != PARTITIONS);
        wish.involves(change) && key.is_none_or(|key| written.insert(key))
    };
    let last = steps[start..].iter().take_while(is_part).position(|step| {
        step.change.apply_to(&mut state);
        state == wanted
    })?;
    Some(start..start + last + 1)
}

/// Brokers register, and create their own topics, without being asked.
fn is_own_doing(Change { resource, value, .. }: &Change) -> bool {
    match resource {
        Resource::Topic(name) => name.starts_with("__"),
        Resource::Registry => value.is_some(),
        _ => false,
    }
}

fn turns_elr_on(Step { change, .. }: &Step) -> bool {
    change.resource == Resource::Features
        && change.key.as_deref() == Some(ELR_VERSION)
        && change.value.is_some()
}

/// With the ELR, the cluster gets a minimum ISR if it has none, and the brokers lose theirs.
fn unifies(Step { change, before, .. }: &&Step) -> bool {
    change.key.as_deref() == Some(MIN_ISR)
        && match change.resource {
            Resource::Cluster => !before.contains_key(MIN_ISR),
            Resource::Broker(_) => change.value.is_none(),
            _ => false,
        }
}

/// Whether each can be given one of its choices, and no two the same.
fn each_has_its_own(choices: Vec<Vec<usize>>) -> bool {
    type Holders = BTreeMap<usize, usize>;

    fn place(one: usize, choices: &[Vec<usize>], holders: &mut Holders, tried: &mut BTreeSet<usize>) -> bool {
        choices[one].iter().any(|&choice| {
            let is_vacated = tried.insert(choice)
                && holders.get(&choice).copied().is_none_or(|holder| place(holder, choices, holders, tried));
            holders.extend(is_vacated.then_some((choice, one)));
            is_vacated
        })
    }

    let mut holders = Holders::new();
    (0..choices.len()).all(|one| place(one, &choices, &mut holders, &mut BTreeSet::new()))
}
