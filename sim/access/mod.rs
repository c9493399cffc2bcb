//! A1 and A2: who is let in, and what they may do, follows from metadata that the node had applied at the time.
//!
//! Nodes only say which offsets they apply. The users and ACLs at an offset come from the committed log, and `rules`
//! decides on them in its own plain way.

mod rules;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::collections::BTreeMap;

use klamm_metadata::Image;
use klamm_protocol::{NodeId, Offset};
use klamm_server::{Configured, Event};
pub use rules::Deed;

use crate::ghost::{Verdict, require};
use crate::plan::security::OPEN_WITHOUT_ACLS;
use crate::simulation::Simulation;

/// Of topics and groups. Some are prefixes of others, and one topic exists.
pub const NAMES: [&str; 4] = ["k", "ke", "kept", "x"];
/// The salt of each is the password itself, so that a credential shows which it is.
pub const PASSWORDS: [&str; 2] = ["first", "second"];
/// SCRAM-SHA-256.
pub const MECHANISM: i8 = 1;

pub fn has_password(image: &Image, user: &str, password: &str) -> bool {
    image.scram_credential(user, MECHANISM).is_some_and(|credential| credential.salt == password.as_bytes())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decider {
    Broker(NodeId),
    Controller(NodeId),
}

#[derive(Default)]
pub struct Access {
    /// The offsets that each may act on, in the order in which it applied them. `None` marks a start.
    applied: BTreeMap<Decider, Vec<Option<Offset>>>,
    /// Where the committed metadata ended at each node's start. A broker may serve with no less.
    floors: BTreeMap<NodeId, Offset>,
}

/// Where the lists of those who may decide on a request stood as it was sent.
pub struct Window(Vec<(Decider, usize)>);

impl Access {
    pub fn node_starts(&mut self, id: NodeId, committed: Offset) {
        self.floors.insert(id, committed);
        for decider in [Decider::Broker(id), Decider::Controller(id)] {
            self.applied.entry(decider).or_default().push(None);
        }
    }

    pub fn observe(&mut self, id: NodeId, event: &dyn Any) {
        if let Some(Event::Published(image)) = event.downcast_ref() {
            self.applies(Decider::Controller(id), image.offset());
        } else if let Some(Configured { image, .. }) = event.downcast_ref() {
            self.applies(Decider::Broker(id), image.offset());
        }
    }

    fn applies(&mut self, decider: Decider, offset: Offset) {
        if !matches!(decider, Decider::Broker(id) if offset + 1 < self.floors[&id]) {
            self.applied.entry(decider).or_default().push(offset.known());
        }
    }

    pub fn open(&self, deciders: impl IntoIterator<Item = Decider>) -> Window {
        Window(deciders.into_iter().map(|decider| (decider, self.applied[&decider].len() - 1)).collect())
    }

    fn offsets(&self, window: &Window) -> Vec<Offset> {
        window
            .0
            .iter()
            .flat_map(|(decider, from)| &self.applied[decider][*from..])
            .flatten()
            .copied()
            .collect()
    }
}

impl Simulation {
    /// The offsets that were applied in the window, unless the metadata at one of them `explains` the answer.
    fn unexplained(&self, window: &Window, explains: impl Fn(&Image) -> bool) -> Option<String> {
        let (offsets, oversight) = (self.access.borrow().offsets(window), self.oversight.borrow());
        let is_explained = offsets.iter().filter_map(|&offset| oversight.image_at(offset)).any(explains);
        let who = Vec::from_iter(window.0.iter().map(|(decider, _)| decider));
        (!is_explained).then(|| format!("the metadata that {who:?} had applied, at {offsets:?}"))
    }

    pub fn check_decision(&self, window: &Window, deed: Deed, is_permitted: bool) -> Verdict {
        let is_open = self.plan.cluster.get(OPEN_WITHOUT_ACLS, false);
        let against = self
            .unexplained(window, |image| rules::permit(image.acls().iter(), is_open, deed) == is_permitted);
        let outcome = if is_permitted { "permitted" } else { "denied" };
        require!("A1", against.is_none(), "{deed:?} is {outcome}, against {}", against.unwrap_or_default());
        Ok(())
    }

    pub fn check_login(&self, window: &Window, user: &str, password: &str, is_admitted: bool) -> Verdict {
        let against = self.unexplained(window, |image| has_password(image, user, password) == is_admitted);
        let outcome = if is_admitted { "let in" } else { "refused" };
        require!(
            "A2",
            against.is_none(),
            "{user} is {outcome} with the {password} password, against {}",
            against.unwrap_or_default()
        );
        Ok(())
    }
}
