//! A group as the admin APIs show it.

use klamm_protocol::messages::{DescribeGroupsDescribedGroup as DescribedGroup, DescribedGroupMember};

use super::{ClassicGroup, Phase};

const EMPTY: &str = "Empty";
const JOINING: &str = "PreparingRebalance";
const SYNCING: &str = "CompletingRebalance";
const STABLE: &str = "Stable";
/// Kafka's names for the phases.
pub(crate) const STATE_NAMES: [&str; 4] = [EMPTY, JOINING, SYNCING, STABLE];

impl ClassicGroup {
    pub fn state_name(&self) -> &'static str {
        match self.phase {
            Phase::Empty => EMPTY,
            Phase::Joining(_) => JOINING,
            Phase::Syncing => SYNCING,
            Phase::Stable => STABLE,
        }
    }

    /// The protocol and the subscriptions are shown only once they are settled. Until then, the
    /// assignments are those of the last generation.
    pub fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.phase == Phase::Stable);
        let members = self.roster.iter().map(|(id, member)| DescribedGroupMember {
            member_id: id.to_string(),
            group_instance_id: member.instance_id().map(str::to_owned),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            member_metadata: member.terms().protocols.metadata(protocol),
            member_assignment: member.assignment.clone(),
        });
        DescribedGroup {
            group_id: self.id.to_string(),
            group_state: self.state_name().to_owned(),
            protocol_type: self.protocol_type.clone().unwrap_or_default(),
            protocol_data: protocol.unwrap_or_default().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
