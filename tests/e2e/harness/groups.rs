//! Classic groups and their offsets, over a [`Connection`].

use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset};

use super::{Connection, Topic, only, rest, until};

#[derive(Clone, Debug)]
pub struct Member {
    pub group: String,
    pub id: String,
    pub generation: i32,
}

impl Member {
    /// As the leader, hands out `assignments` by member id.
    pub fn sync_request(&self, assignments: &[(&str, &'static str)]) -> SyncGroupRequest {
        let assignment = |&(id, bytes): &(&str, &'static str)| SyncGroupRequestAssignment {
            member_id: id.into(),
            assignment: bytes.into(),
        };
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            protocol_type: Some("test".into()),
            protocol_name: Some("only".into()),
            assignments: assignments.iter().map(assignment).collect(),
            ..rest()
        }
    }

    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        let (group_id, member_id) = (self.group.clone(), self.id.clone());
        HeartbeatRequest { group_id, generation_id: self.generation, member_id, ..rest() }
    }
}

pub fn join_request(group: &str, member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: group.into(),
        session_timeout_ms: 120_000,
        rebalance_timeout_ms: 120_000,
        member_id: member_id.into(),
        protocol_type: "test".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "only".into(), metadata: "wishes".into() }],
        ..rest()
    }
}

impl Connection {
    /// Makes the offsets topic exist, and waits until every part of it is loaded.
    pub fn await_coordinator(&mut self) {
        let find = FindCoordinatorRequest { key: "any".into(), ..rest() };
        until("groups have a coordinator", || self.call_at(&find, 0).error_code.is_ok());
        // Their hashes differ by one, so they fall into both partitions.
        let describe = DescribeGroupsRequest { groups: vec!["a".into(), "b".into()], ..rest() };
        until("the coordinator has loaded", || {
            self.call_at(&describe, 5).groups.iter().all(|group| group.error_code.is_ok())
        });
    }

    /// Joins a group that has no other member.
    #[track_caller]
    pub fn join_alone(&mut self, group: &str, version: i16) -> Member {
        let mut joined = self.call_at(&join_request(group, ""), version);
        if version >= 4 {
            assert_eq!(joined.error_code, ErrorCode::MEMBER_ID_REQUIRED);
            joined = self.call_at(&join_request(group, &joined.member_id), version);
        }
        assert_eq!((joined.error_code, &joined.leader), (ErrorCode::NONE, &joined.member_id));
        assert_eq!(only(joined.members).metadata, "wishes");
        Member { group: group.into(), id: joined.member_id, generation: joined.generation_id }
    }

    /// Commits an offset for partition 0 from outside any generation.
    pub fn commit(
        &mut self,
        group: &str,
        topic: &Topic,
        offset: (i64, Option<&str>),
        version: i16,
    ) -> ErrorCode {
        let (committed_offset, committed_metadata) = (Offset(offset.0), offset.1.map(Into::into));
        let partitions =
            vec![OffsetCommitRequestPartition { committed_offset, committed_metadata, ..rest() }];
        let topics =
            vec![OffsetCommitRequestTopic { name: topic.name.clone(), topic_id: topic.id, partitions }];
        let request = OffsetCommitRequest { group_id: group.into(), topics, ..rest() };
        only(only(self.call_at(&request, version).topics).partitions).error_code
    }

    /// The offset and metadata of partition 0.
    #[track_caller]
    pub fn committed(&mut self, group: &str, topic: &Topic, version: i16) -> (i64, Option<String>) {
        let name = topic.name.clone();
        let (error_code, offset, metadata) = if version < 8 {
            let topics = Some(vec![OffsetFetchRequestTopic { name, partition_indexes: vec![0] }]);
            let request = OffsetFetchRequest { group_id: group.into(), topics, ..rest() };
            let found = only(only(self.call_at(&request, version).topics).partitions);
            (found.error_code, found.committed_offset, found.metadata)
        } else {
            let topics =
                Some(vec![OffsetFetchRequestTopics { name, topic_id: topic.id, partition_indexes: vec![0] }]);
            let groups = vec![OffsetFetchRequestGroup { group_id: group.into(), topics, ..rest() }];
            let answer = only(self.call_at(&OffsetFetchRequest { groups, ..rest() }, version).groups);
            let found = only(only(answer.topics).partitions);
            (found.error_code, found.committed_offset, found.metadata)
        };
        assert_eq!(error_code, ErrorCode::NONE);
        (offset.0, metadata)
    }

    pub fn describe_group(&mut self, group: &str, version: i16) -> DescribeGroupsDescribedGroup {
        only(self.call_at(&DescribeGroupsRequest { groups: vec![group.into()], ..rest() }, version).groups)
    }
}
