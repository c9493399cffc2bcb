//! What an administrator asks for, and what that makes of a resource.

use klamm_protocol::TopicId;

use super::stored::{Change, PARTITIONS, Resource, Values};

#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    pub resource: Resource,
    pub deed: Deed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Create {
        partitions: i32,
        settings: Values,
    },
    Grow(i32),
    /// Whichever life the topic has, or only this one.
    Delete(Option<TopicId>),
    Edit(Vec<(String, Edit)>),
    /// These settings, and no others.
    Replace(Values),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

impl Wish {
    pub fn edit(resource: Resource, key: &str, value: Option<String>) -> Self {
        Self { resource, deed: Deed::Edit(vec![(key.to_owned(), value.map_or(Edit::Delete, Edit::Set))]) }
    }

    /// `None` if it cannot be granted where the resource has these values.
    pub fn outcome(&self, before: &Values) -> Option<Values> {
        let partitions = before.get(PARTITIONS).and_then(|count| count.parse::<i32>().ok());
        let with = |values: &Values, count: Option<i32>| {
            values
                .clone()
                .into_iter()
                .chain(count.map(|it| (PARTITIONS.to_owned(), it.to_string())))
                .collect()
        };
        match &self.deed {
            Deed::Create { partitions: count, settings } => {
                partitions.is_none().then(|| with(settings, Some(*count)))
            }
            _ if partitions.is_none() && matches!(self.resource, Resource::Topic(_)) => None,
            Deed::Grow(count) => (partitions < Some(*count)).then(|| with(before, Some(*count))),
            Deed::Delete(_) => Some(Values::new()),
            Deed::Replace(settings) => Some(with(settings, partitions)),
            Deed::Edit(edits) => {
                let mut after = before.clone();
                edits.iter().for_each(|(key, edit)| edit.apply_to(key, &mut after));
                Some(after)
            }
        }
    }

    /// Whether granting it can involve this change.
    pub fn involves(&self, Change { resource, key, .. }: &Change) -> bool {
        let is_involved = match (&self.deed, key) {
            (Deed::Delete(_), key) => key.is_none(),
            (_, None) => false,
            (Deed::Create { .. }, _) => true,
            (Deed::Grow(_), Some(key)) => key == PARTITIONS,
            (Deed::Replace(_), Some(key)) => key != PARTITIONS,
            (Deed::Edit(edits), Some(key)) => edits.iter().any(|(edited, _)| edited == key),
        };
        is_involved && *resource == self.resource
    }
}

impl Edit {
    fn apply_to(&self, key: &str, values: &mut Values) {
        let old = values.remove(key).unwrap_or_default();
        let mut items: Vec<_> = old.split(',').filter(|item| !item.is_empty()).collect();
        match self {
            Self::Delete => return,
            Self::Set(value) => items = vec![value],
            Self::Append(more) => {
                for item in more.split(',') {
                    items.extend((!items.contains(&item)).then_some(item));
                }
            }
            Self::Subtract(fewer) => items.retain(|item| !fewer.split(',').any(|gone| gone == *item)),
        }
        values.insert(key.to_owned(), items.join(","));
    }
}
