//! ListGroups, DescribeGroups and DeleteGroups.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    DescribeGroupsDescribedGroup as DescribedGroup, ListGroupsRequest, ListedGroup,
};

use crate::classic::{ClassicGroup, STATE_NAMES};
use crate::{Coordinator, Record, Turn};

const CLASSIC: &str = "classic";
/// From this version DescribeGroups calls a missing group an error (KIP-1043).
const DESCRIBE_REPORTS_MISSING: i16 = 6;

impl Coordinator {
    /// The groups that pass the request's filters. An empty filter passes all.
    pub fn list(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        let ListGroupsRequest { states_filter: states, types_filter: types, .. } = request;
        if !types.is_empty() && !types.iter().any(|name| name.eq_ignore_ascii_case(CLASSIC)) {
            return Vec::new();
        }
        let is_wanted = |state: &&str| {
            states.is_empty() || states.iter().any(|name| name.trim().eq_ignore_ascii_case(state))
        };
        let wanted: Vec<_> = STATE_NAMES.into_iter().filter(is_wanted).collect();
        let entry = |group: &ClassicGroup| ListedGroup {
            group_id: group.id().to_string(),
            protocol_type: group.protocol_type().unwrap_or_default().to_owned(),
            group_state: group.state_name().to_owned(),
            group_type: CLASSIC.to_owned(),
        };
        self.groups.values().filter(|group| wanted.contains(&group.state_name())).map(entry).collect()
    }

    pub fn describe(&self, id: &str, version: i16) -> DescribedGroup {
        if let Some(group) = self.groups.get(id) {
            return group.describe();
        }
        let mut dead =
            DescribedGroup { group_id: id.to_owned(), group_state: "Dead".into(), ..Default::default() };
        if version >= DESCRIBE_REPORTS_MISSING {
            dead.error_code = ErrorCode::GROUP_ID_NOT_FOUND;
            // Tools print this beside nothing else, but an id may be as long as a message.
            dead.error_message = Some(format!("Group {id:.255} not found."));
        }
        dead
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, id: &str, turn: &mut Turn) -> Result<(), ErrorCode> {
        let group = self.groups.get(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if !group.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let mut tombstones = self.offsets.tombstones_of_group(id);
        tombstones.push(Record::Group { group: group.id().clone(), value: None });
        Ok(self.write_tombstones(&tombstones, turn)?)
    }
}
