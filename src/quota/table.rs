//! The quotas of users and client ids, and which of them applies to a client (KIP-55).
//!
//! The user decides first and the client id second. For each, a name beats the default, which beats an entity
//! that does not mention it. Every kind of quota is looked up by itself.

use std::collections::BTreeMap;

use klamm_protocol::messages::quota_names::*;

use crate::Stored;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// In bytes.
    Produce,
    /// In bytes.
    Fetch,
    /// In seconds of a thread.
    Request,
    /// In partitions created or deleted.
    Mutation,
}

/// Each kind's key, and what one unit of its value is worth.
const KINDS: [(Kind, &str, f64); 4] = [
    (Kind::Produce, PRODUCER_BYTE_RATE, 1.0),
    (Kind::Fetch, CONSUMER_BYTE_RATE, 1.0),
    (Kind::Request, REQUEST_PERCENTAGE, 0.01),
    (Kind::Mutation, CONTROLLER_MUTATION_RATE, 1.0),
];

#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    pub user: &'a str,
    pub id: &'a str,
}

/// The limit that applies to a client, and with whom the client shares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub per_second: f64,
    pub(crate) account: Account,
}

/// Clients share a quota if they agree on the parts that its entity mentions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Account {
    pub kind: Kind,
    pub user: Option<Box<str>>,
    pub client_id: Option<Box<str>>,
}

#[derive(Debug, Default)]
pub struct Table {
    /// By user, then by client id, then by kind.
    limits: ByName<ByName<[Option<f64>; KINDS.len()]>>,
    has_any: bool,
}

#[derive(Debug, Default)]
struct ByName<T> {
    named: BTreeMap<String, T>,
    default: T,
    unmentioned: T,
}

impl Table {
    pub fn is_empty(&self) -> bool {
        !self.has_any
    }

    pub fn find(&self, kind: Kind, client: Client<'_>) -> Option<Quota> {
        self.limits.candidates(client.user).find_map(|(user, of_user)| {
            of_user.candidates(client.id).find_map(|(client_id, limits)| {
                let per_second = limits[kind as usize]?;
                let account =
                    Account { kind, user: user.map(Box::from), client_id: client_id.map(Box::from) };
                Some(Quota { per_second, account })
            })
        })
    }
}

/// Leaves out the quotas of addresses, and whatever else is no quota of a user or a client id.
impl<'a> FromIterator<Stored<'a>> for Table {
    fn from_iter<I: IntoIterator<Item = Stored<'a>>>(stored: I) -> Self {
        let mut table = Self::default();
        for (entity, key, value) in stored {
            let part =
                |wanted| entity.iter().find(|(kind, _)| kind == wanted).map(|(_, name)| name.as_deref());
            let (user, client_id) = (part(USER), part(CLIENT_ID));
            let mentioned = usize::from(user.is_some()) + usize::from(client_id.is_some());
            if let Some(&(kind, _, unit)) = KINDS.iter().find(|(_, name, _)| *name == key)
                && mentioned == entity.len().max(1)
                && value >= 0.0
            {
                // An infinite rate times no time would be no number.
                table.limits.slot(user).slot(client_id)[kind as usize] = Some((value * unit).min(f64::MAX));
                table.has_any = true;
            }
        }
        table
    }
}

impl<T: Default> ByName<T> {
    /// Strongest first, each with `name` if it tells clients apart by it.
    fn candidates<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (Option<&'a str>, &'a T)> {
        let mentioned = self.named.get(name).into_iter().chain([&self.default]);
        mentioned.map(move |entry| (Some(name), entry)).chain([(None, &self.unmentioned)])
    }

    fn slot(&mut self, part: Option<Option<&str>>) -> &mut T {
        match part {
            Some(Some(name)) => self.named.entry(name.to_owned()).or_default(),
            Some(None) => &mut self.default,
            None => &mut self.unmentioned,
        }
    }
}

impl Account {
    pub fn bytes(&self) -> usize {
        [&self.user, &self.client_id].into_iter().flatten().map(|name| name.len()).sum()
    }
}
