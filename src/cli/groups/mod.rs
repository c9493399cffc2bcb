//! `klamm groups`.

mod offsets;
mod reset;

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use klamm_protocol::codec::{Message, Request};
use klamm_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest, DescribeGroupsRequest,
    FindCoordinatorRequest, ListGroupsRequest,
};
use klamm_protocol::{ErrorCode, NodeId, TopicPartition};
use offsets::{Standing, standings, total_lag};
use serde_json::{Value, json};

use crate::client::{Cluster, Options, Setback};
use crate::configs::check_lengths;
use crate::failure::Failure;
use crate::output::{list, safe, table};

const EXAMPLES: &str = "\
Examples:
  klamm groups list
  klamm groups describe billing
  klamm groups reset billing --topic events --to-earliest
  klamm groups delete billing";

/// Show consumer groups and their lag, move their offsets, and delete them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Groups {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show each group with its state and its lag
    #[command(after_help = "Examples:\n  klamm groups list --json")]
    List,
    /// Show a group's members, and its offset and lag in each partition
    #[command(after_help = "Examples:\n  klamm groups describe billing")]
    Describe {
        /// The group's id
        group: String,
    },
    Reset(reset::Reset),
    /// Delete a group that has no members, with its offsets
    #[command(after_help = "Examples:\n  klamm groups delete billing")]
    Delete {
        /// The group's id
        group: String,
    },
}

struct Group {
    coordinator: NodeId,
    state: String,
    /// `classic` or `consumer`.
    protocol: &'static str,
    members: Vec<Member>,
}

struct Member {
    id: String,
    client_id: String,
    host: String,
    partitions: Vec<TopicPartition>,
}

impl Groups {
    pub async fn run(self) -> Result<(), Failure> {
        let (options, cluster) = (&self.options, &mut Cluster::connect(&self.options).await?);
        match &self.action {
            Action::List => show_all(cluster, options).await,
            Action::Describe { group } => show(cluster, options, group).await,
            Action::Reset(reset) => reset.run(cluster, options).await,
            Action::Delete { group } => {
                check_lengths([group])?;
                cluster.persist(async |cluster| delete(cluster, group).await).await?;
                options.print(&json!({"group": group, "deleted": true}), || {
                    format!("Deleted group {}.\n", safe(group))
                })
            }
        }
    }
}

/// Also says who that is.
async fn ask_coordinator<R: Request>(
    cluster: &mut Cluster,
    group: &str,
    request: &R,
) -> Result<(NodeId, R::Response), Setback> {
    let search = FindCoordinatorRequest { coordinator_keys: vec![group.to_owned()], ..Default::default() };
    let found = cluster.ask_any(&search).await?.coordinators.pop().unwrap_or_default();
    Setback::check(
        found.error_code,
        found.error_message.as_deref(),
        format_args!("find the coordinator of {group:?}"),
    )?;
    Ok((found.node_id, cluster.ask(found.node_id, request).await?))
}

fn unknown(group: &str) -> Setback {
    Setback::new(ErrorCode::GROUP_ID_NOT_FOUND, format_args!("there is no group {group:?}"))
}

/// `None` if there is no such group.
async fn describe(cluster: &mut Cluster, id: &str) -> Result<Option<Group>, Setback> {
    let what = format!("describe group {id:?}");
    let request = DescribeGroupsRequest { groups: vec![id.to_owned()], ..Default::default() };
    let (coordinator, mut response) = ask_coordinator(cluster, id, &request).await?;
    let classic = response.groups.pop().unwrap_or_default();
    if classic.error_code != ErrorCode::GROUP_ID_NOT_FOUND && classic.group_state != "Dead" {
        Setback::check(classic.error_code, classic.error_message.as_deref(), what)?;
        let members = classic.members.into_iter().map(|member| {
            // Later versions only add to the end.
            let body = member.member_assignment.slice(member.member_assignment.len().min(2)..);
            let assignment = ConsumerProtocolAssignment::from_bytes(body, 0)
                .ok()
                .filter(|_| classic.protocol_type == "consumer");
            let topics = assignment.unwrap_or_default().assigned_partitions.into_iter();
            let partitions = topics.flat_map(|it| names(it.topic, it.partitions)).collect();
            Member { id: member.member_id, client_id: member.client_id, host: member.client_host, partitions }
        });
        return Ok(Some(Group {
            coordinator,
            state: classic.group_state,
            protocol: "classic",
            members: members.collect(),
        }));
    }
    let request = ConsumerGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() };
    let group = match cluster.ask(coordinator, &request).await {
        Err(setback) if setback.code == ErrorCode::UNSUPPORTED_VERSION => return Ok(None),
        response => response?.groups.pop().unwrap_or_default(),
    };
    if [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&group.error_code) {
        return Ok(None);
    }
    Setback::check(group.error_code, group.error_message.as_deref(), what)?;
    let members = group.members.into_iter().map(|member| {
        let partitions =
            member.assignment.topic_partitions.into_iter().flat_map(|it| names(it.topic_name, it.partitions));
        Member {
            id: member.member_id,
            client_id: member.client_id,
            host: member.client_host,
            partitions: partitions.collect(),
        }
    });
    Ok(Some(Group {
        coordinator,
        state: group.group_state,
        protocol: "consumer",
        members: members.collect(),
    }))
}

fn names(topic: String, indexes: Vec<i32>) -> impl Iterator<Item = TopicPartition> {
    indexes.into_iter().map(move |index| TopicPartition::new(&*topic, index))
}

async fn show_all(cluster: &mut Cluster, options: &Options) -> Result<(), Failure> {
    let gather = async |cluster: &mut Cluster| {
        cluster.refresh().await?;
        let requests = cluster.brokers().keys().map(|&id| (id, ListGroupsRequest::default())).collect();
        let mut groups = BTreeMap::new();
        for (broker, response) in cluster.ask_each(requests).await {
            let response = response?;
            Setback::check(response.error_code, None, format_args!("list the groups of broker {broker}"))?;
            groups.extend(response.groups.into_iter().map(|group| (group.group_id.clone(), (broker, group))));
        }
        let wanted =
            Vec::from_iter(groups.iter().map(|(id, (broker, _))| (*broker, id.as_str(), Vec::new())));
        let lags = Vec::from_iter(standings(cluster, wanted).await?.iter().map(total_lag));
        Ok(Vec::from_iter(groups.into_values().map(|(_, group)| group).zip(lags)))
    };
    let groups = cluster.persist(gather).await?;
    let json = groups.iter().map(|(it, lag)| json!({"group": it.group_id, "state": it.group_state, "protocol": it.group_type.to_lowercase(), "lag": lag}));
    options.print(&json.collect(), || {
        let rows = groups.iter().map(|(it, lag)| {
            [it.group_id.clone(), it.group_state.clone(), it.group_type.to_lowercase(), list(lag)]
        });
        table(["GROUP", "STATE", "PROTOCOL", "LAG"], rows)
    })
}

async fn show(cluster: &mut Cluster, options: &Options, id: &str) -> Result<(), Failure> {
    check_lengths([id])?;
    let gather = async |cluster: &mut Cluster| {
        let group = describe(cluster, id).await?.ok_or_else(|| unknown(id))?;
        let assigned = group.members.iter().flat_map(|member| member.partitions.clone()).collect();
        let offsets =
            standings(cluster, vec![(group.coordinator, id, assigned)]).await?.pop().unwrap_or_default();
        Ok((group, offsets))
    };
    let (group, offsets) = cluster.persist(gather).await?;
    let owners = BTreeMap::from_iter(
        group.members.iter().flat_map(|member| member.partitions.iter().map(move |it| (it, member))),
    );
    let members =
        group.members.iter().map(|it| json!({"id": it.id, "client_id": it.client_id, "host": it.host}));
    let partitions = offsets.iter().map(|(name, it @ Standing { committed, end })| {
        json!({
            "topic": &*name.topic, "partition": name.partition, "offset": committed.map(|it| it.0),
            "end": end.map(|it| it.0), "lag": it.lag(), "member": owners.get(name).map(|member| &member.id),
        })
    });
    let json = json!({
        "group": id, "state": group.state, "protocol": group.protocol, "coordinator": group.coordinator.0,
        "lag": total_lag(&offsets), "members": Value::from_iter(members), "partitions": Value::from_iter(partitions),
    });
    options.print(&json, || {
        let rows = offsets.iter().map(|(name, it)| {
            let owner = list(owners.get(name).map(|member| &member.id));
            [
                name.topic.to_string(),
                name.partition.to_string(),
                list(it.committed),
                list(it.end),
                list(it.lag()),
                owner,
            ]
        });
        let members = group.members.iter().map(|it| {
            [it.id.clone(), it.client_id.clone(), it.host.clone(), it.partitions.len().to_string()]
        });
        let head = format!(
            "Group {id} is {}, with the {} protocol, on broker {}.",
            group.state, group.protocol, group.coordinator
        );
        let parts = [
            format!("{}\n", safe(&head)),
            table(["TOPIC", "PARTITION", "OFFSET", "END", "LAG", "MEMBER"], rows),
            table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], members),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
    })
}

async fn delete(cluster: &mut Cluster, id: &str) -> Result<(), Setback> {
    let request = DeleteGroupsRequest { groups_names: vec![id.to_owned()] };
    match ask_coordinator(cluster, id, &request).await?.1.results.pop().unwrap_or_default().error_code {
        ErrorCode::GROUP_ID_NOT_FOUND => Err(unknown(id)),
        code => {
            let message = (code == ErrorCode::NON_EMPTY_GROUP).then_some("it has members; stop them first");
            Setback::check(code, message, format_args!("delete group {id:?}"))
        }
    }
}
