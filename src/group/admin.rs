//! ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups.

use klamm_protocol::messages::{
    DescribeGroupsDescribedGroup as DescribedGroup, DescribedConsumerGroup, ListGroupsRequest, ListedGroup,
};
use klamm_protocol::{ErrorCode, Refusal};

use crate::any_group::{AnyGroup, TYPE_NAMES};
use crate::{Coordinator, Topics, Turn, classic, consumer};

/// From this version DescribeGroups calls a missing group an error (KIP-1043).
const DESCRIBE_REPORTS_MISSING: i16 = 6;

impl Coordinator {
    /// The groups that pass the request's filters. An empty filter passes all.
    pub fn list(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        let ListGroupsRequest { states_filter: states, types_filter: types, .. } = request;
        // Once for each name, not for each group: a filter can be long.
        let passing = |filter: &[String], names: &[&'static str]| -> Vec<_> {
            let passes = |name: &&str| {
                filter.is_empty() || filter.iter().any(|one| one.trim().eq_ignore_ascii_case(name))
            };
            names.iter().copied().filter(passes).collect()
        };
        let types = passing(types, &TYPE_NAMES);
        let states = passing(states, &[classic::STATE_NAMES, consumer::STATE_NAMES].concat());
        let entry = |group: AnyGroup| {
            let state = group.state_name();
            states.contains(&state).then(|| ListedGroup {
                group_id: group.id().to_string(),
                protocol_type: group.protocol_type().unwrap_or_default().to_owned(),
                group_state: state.to_owned(),
                group_type: group.type_name().to_owned(),
            })
        };
        self.all_groups().filter(|group| types.contains(&group.type_name())).filter_map(entry).collect()
    }

    /// A group of the consumer protocol counts as missing. Tools then ask with ConsumerGroupDescribe.
    pub fn describe(&self, id: &str, version: i16) -> DescribedGroup {
        if let Some(group) = self.groups.get(id) {
            return group.describe();
        }
        let mut dead =
            DescribedGroup { group_id: id.to_owned(), group_state: "Dead".into(), ..Default::default() };
        if version >= DESCRIBE_REPORTS_MISSING {
            dead.error_code = ErrorCode::GROUP_ID_NOT_FOUND;
            dead.error_message = Some(self.why_missing(id, "classic"));
        }
        dead
    }

    pub fn describe_consumer_group(
        &self,
        id: &str,
        topics: &dyn Topics,
    ) -> Result<DescribedConsumerGroup, Refusal> {
        let group = self.consumer_groups.get(id).ok_or_else(|| self.no_consumer_group(id))?;
        Ok(group.describe(&self.settings, topics))
    }

    pub(crate) fn no_consumer_group(&self, id: &str) -> Refusal {
        Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, self.why_missing(id, "consumer"))
    }

    /// Tools print this beside nothing else, but an id may be as long as a message.
    fn why_missing(&self, id: &str, type_name: &str) -> String {
        match self.group(id) {
            Some(_) => format!("Group {id:.255} is not a {type_name} group."),
            None => format!("Group {id:.255} not found."),
        }
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, id: &str, turn: &mut Turn) -> Result<(), ErrorCode> {
        let group = self.group(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if !group.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let mut tombstones = self.offsets.tombstones_of_group(id);
        tombstones.extend(group.tombstones());
        Ok(self.write_tombstones(&tombstones, turn)?)
    }
}
