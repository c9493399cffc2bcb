//! M5 and K3: administrators' requests against the committed metadata log, which is the one order of them all.
//!
//! - Each change in the log is the whole effect of a request that was under way, and was not refused.
//! - A request has one effect at most, unless a broker has had to send it to the controller again.
//! - An acknowledged request has its place between the moments at which it was sent and answered: its effect was
//!   committed then, or the committed state was at some time what it asked for.
//!
//! A batch can hold several decisions, and two requests can ask for the same. So the changes are first cut into
//! effects, in every way that they can be, and those are then matched with the requests that could have had them.

use std::collections::{BTreeMap, BTreeSet};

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
    /// The batches that were committed before its answer.
    timely: usize,
}

/// A change, with the state that it met.
struct Step {
    change: Change,
    before: Values,
    removed: Option<TopicId>,
}

#[derive(Clone)]
struct Effect {
    /// The orders that may have had it.
    causes: Vec<usize>,
    batch: usize,
}

/// One way to cut changes into effects.
type Reading = Vec<Effect>;

pub struct Orders {
    stored: Stored,
    orders: Vec<Order>,
    batches: usize,
    /// Those of the whole log that the requests and their answers allow. There is always one.
    readings: Vec<Reading>,
}

impl Default for Orders {
    fn default() -> Self {
        Self { stored: Stored::default(), orders: Vec::new(), batches: 0, readings: vec![Reading::new()] }
    }
}

impl Orders {
    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// A request that only validates, or that is invalid, is not told of: then nothing explains an effect of it.
    pub fn sent(&mut self, client: &str, wish: Wish) -> OrderId {
        let was_satisfied = is_satisfied(&wish, self.stored.of(&wish.resource));
        let (client, answer) = (client.to_owned(), Answer::Unsure);
        self.orders.push(Order { client, wish, answer, is_resent: false, was_satisfied, timely: 0 });
        OrderId(self.orders.len() - 1)
    }

    /// A broker sends one of this client's requests again, not knowing what became of its first attempt.
    pub fn resent(&mut self, client: &str) {
        let open = self.orders.iter_mut().filter(|it| it.client == client && it.answer == Answer::Unsure);
        open.for_each(|order| order.is_resent = true);
    }

    pub fn answered(&mut self, OrderId(index): OrderId, answer: Answer) -> Verdict {
        let order = &mut self.orders[index];
        (order.answer, order.timely) = (answer, self.batches);
        let order @ Order { client, wish, .. } = &self.orders[index];
        let has_place = match order {
            _ if answer != Answer::Granted => true,
            order if is_repeatable(order) => order.was_satisfied,
            _ => narrow(&mut self.readings, |reading| grants_have_effects(&self.orders, reading)),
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
            narrow(&mut self.readings, |reading| effects_have_causes(&self.orders, reading)),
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
        if is_new_cluster {
            steps.iter().for_each(|step| self.note_state(step));
        } else if !steps.is_empty() {
            let cuts = self.explain(&steps, 0)?;
            let longer = self.readings.iter().flat_map(|old| cuts.iter().map(|new| [&old[..], new].concat()));
            self.readings = longer.collect();
            require!(
                "M5",
                narrow(&mut self.readings, |reading| effects_have_causes(&self.orders, reading)),
                "a request takes effect twice: {:?}",
                changes(&steps)
            );
            self.batches += 1;
        }
        Ok(!steps.is_empty())
    }

    fn step(&mut self, record: &MetadataRecord) -> Option<Step> {
        let (change, before) = self.stored.apply(record)?;
        let removed = if let MetadataRecord::RemoveTopic(it) = record { Some(it.topic_id) } else { None };
        Some(Step { change, before, removed })
    }

    /// The readings of the steps from `start` on.
    fn explain(&mut self, steps: &[Step], mut start: usize) -> Verdict<Vec<Reading>> {
        let follows_elr = start > 0 && turns_elr_on(&steps[start - 1]);
        let unified = steps[start..].iter().take_while(|step| follows_elr && unifies(step)).count();
        let own = steps[start + unified..].iter().take_while(|step| is_own_doing(&step.change)).count();
        steps[start..start + unified + own].iter().for_each(|step| self.note_state(step));
        start += unified + own;
        let Some(Step { change: Change { resource, key, .. }, .. }) = steps.get(start) else {
            return Ok(vec![Reading::new()]);
        };

        let mut causes_by_end = BTreeMap::<usize, Vec<usize>>::new();
        for (index, order) in self.orders.iter().enumerate() {
            if (order.answer == Answer::Unsure || order.is_resent)
                && let Some(end) = end_of_effect(&order.wish, steps, start)
            {
                causes_by_end.entry(end).or_default().push(index);
            }
        }
        let is_setting = matches!(resource, Resource::Cluster | Resource::Broker(_) | Resource::Quota(_))
            || matches!(resource, Resource::Topic(_)) && key.as_ref().is_some_and(|key| key != PARTITIONS);
        require!(
            if is_setting { "K3" } else { "M5" },
            !causes_by_end.is_empty(),
            "no request that is under way asks for just this: {:?}",
            changes(&steps[start..])
        );
        let (mut readings, mut dead_end) = (Vec::new(), None);
        for (end, causes) in causes_by_end {
            self.note_state(&steps[end - 1]);
            let first = [Effect { causes, batch: self.batches }];
            match self.explain(steps, end) {
                Ok(rests) => readings.extend(rests.iter().map(|rest| [&first[..], rest].concat())),
                Err(violation) => dead_end = Some(violation),
            }
        }
        dead_end.filter(|_| readings.is_empty()).map_or(Ok(readings), Err)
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

/// Says whether some of the readings are possible, and if so keeps only those.
fn narrow(readings: &mut Vec<Reading>, is_possible: impl Fn(&Reading) -> bool) -> bool {
    let is_any = readings.iter().any(&is_possible);
    if is_any && readings.len() > 1 {
        readings.retain(is_possible);
    }
    is_any
}

fn effects_have_causes(orders: &[Order], reading: &Reading) -> bool {
    let bound = reading.iter().filter(|effect| !effect.causes.iter().any(|&index| orders[index].is_resent));
    let stands = |&index: &usize| orders[index].answer != Answer::Refused;
    each_has_its_own(bound.map(|effect| effect.causes.iter().copied().filter(stands).collect()).collect())
}

/// Each grant that must have changed something has an effect of its own before its answer.
fn grants_have_effects(orders: &[Order], reading: &Reading) -> bool {
    let grants =
        orders.iter().enumerate().filter(|(_, it)| it.answer == Answer::Granted && !is_repeatable(it));
    let timely = |(index, order): (usize, &Order)| {
        let fits =
            |&place: &usize| reading[place].batch < order.timely && reading[place].causes.contains(&index);
        (0..reading.len()).filter(fits).collect()
    };
    each_has_its_own(grants.map(timely).collect())
}

fn is_repeatable(order: &Order) -> bool {
    matches!(order.wish.deed, Deed::Edit(_) | Deed::Replace(_))
}

fn changes(steps: &[Step]) -> Vec<&Change> {
    steps.iter().map(|step| &step.change).collect()
}

fn is_satisfied(wish: &Wish, values: &Values) -> bool {
    wish.outcome(values).as_ref() == Some(values)
}

/// Where the steps from `start` on that are the whole effect of `wish` end, if there are such.
fn end_of_effect(wish: &Wish, steps: &[Step], start: usize) -> Option<usize> {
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
    Some(start + last + 1)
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
fn unifies(Step { change, before, .. }: &Step) -> bool {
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
