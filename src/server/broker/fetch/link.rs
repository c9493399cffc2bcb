//! A fetcher's connection to its leader, and the requests that go over it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::NodeConfig;
use klamm_metadata::Image;
use klamm_net::{Client, ClientError};
use klamm_protocol::messages::{
    FetchPartition, FetchReplicaState, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic,
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};
use klamm_protocol::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, Refusal};
use klamm_replication::{PartitionId, Position, SessionRequest};
use klamm_runtime::sync::Watch;
use klamm_runtime::time;

use super::Lane;
use crate::broker::view::name_of;
use crate::control::Lifecycle;
use crate::security::Security;

/// The `metadata.version` from which followers send version 18 of Fetch, and not 17.
const FIRST_LEVEL_WITH_FETCH_18: i16 = 27;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

pub(super) struct Link {
    config: Arc<NodeConfig>,
    security: Security,
    images: Watch<Image>,
    lifecycle: Lifecycle,
    lane: Lane,
    /// Put back only after an answer, so that an abandoned call takes its connection with it.
    client: Option<Client>,
}

impl Link {
    pub fn new(
        config: Arc<NodeConfig>,
        security: Security,
        images: Watch<Image>,
        lifecycle: Lifecycle,
        lane: Lane,
    ) -> Self {
        Self { config, security, images, lifecycle, lane, client: None }
    }

    pub fn leader(&self) -> NodeId {
        self.lane.0
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// Lets its connection go on on another thread.
    pub fn release(&mut self) {
        self.client.iter_mut().for_each(Client::release);
    }

    pub fn name_of(&self, id: PartitionId) -> String {
        name_of(&self.images.get(), id)
    }

    pub async fn fetch(
        &mut self,
        session: &SessionRequest,
        wait: Duration,
    ) -> Result<FetchResponse, ClientError> {
        let level = self.images.get().features().metadata_version().map_or(0, |version| version.level());
        let version = if level >= FIRST_LEVEL_WITH_FETCH_18 { 18 } else { 17 };
        let (request, patience) = (self.fetch_request(session, wait), self.config.replication.socket_timeout);
        let exchange = async {
            let mut client = self.take_client().await?;
            let response = client.call_at(&request, version).await?;
            self.client = Some(client);
            Ok(response)
        };
        time::timeout(patience, exchange).await.map_err(io::Error::from)?
    }

    /// The start and the end of the leader's log, if it still leads in `epoch`.
    pub async fn bounds(&mut self, id: PartitionId, epoch: LeaderEpoch) -> Result<(Offset, Offset), Refusal> {
        Ok((self.list_offset(id, epoch, EARLIEST).await?, self.list_offset(id, epoch, LATEST).await?))
    }

    async fn list_offset(
        &mut self,
        (topic, index): PartitionId,
        epoch: LeaderEpoch,
        timestamp: i64,
    ) -> Result<Offset, Refusal> {
        let name = self.images.get().topic_by_id(topic).map(|topic| topic.name.to_string());
        let name =
            name.ok_or_else(|| Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, "the topic has been deleted"))?;
        let partitions =
            vec![ListOffsetsPartition { partition_index: index, current_leader_epoch: epoch, timestamp }];
        let patience = self.config.replication.socket_timeout;
        let request = ListOffsetsRequest {
            replica_id: self.config.node_id,
            topics: vec![ListOffsetsTopic { name, partitions }],
            timeout_ms: whole_millis(patience),
            ..Default::default()
        };
        let exchange = async {
            let mut client = self.take_client().await?;
            let response = client.call(&request).await?;
            self.client = Some(client);
            Ok::<_, ClientError>(response)
        };
        let response = time::timeout(patience, exchange)
            .await
            .unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        let response =
            response.map_err(|error| Refusal::new(ErrorCode::NETWORK_EXCEPTION, error.to_string()))?;
        match response.topics.first().and_then(|topic| topic.partitions.first()) {
            Some(answer) if answer.error_code.is_error() => {
                Err(Refusal::new(answer.error_code, "ListOffsets was refused"))
            }
            answer => (answer.and_then(|answer| answer.offset.known()))
                .ok_or_else(|| Refusal::new(ErrorCode::OFFSET_NOT_AVAILABLE, "ListOffsets gave no offset")),
        }
    }

    async fn take_client(&mut self) -> Result<Client, ClientError> {
        if let Some(client) = self.client.take() {
            return Ok(client);
        }
        let (image, listener, (leader, share)) =
            (self.images.get(), &self.config.listeners.inter_broker_name, self.lane);
        let endpoint =
            image.broker(leader).and_then(|broker| broker.endpoint(listener)).ok_or_else(|| {
                io::Error::other(format!(
                    "it advertises no listener named {listener}, our inter.broker.listener.name"
                ))
            })?;
        let (host, port) = (&endpoint.host, endpoint.port);
        let client_id = format!("broker-{}-fetcher-{share}", self.config.node_id);
        let client = self.security.dialer(listener)?.connect(host, port, &client_id).await;
        client.map_err(|error| {
            let address = format!("{}:{port}", host.escape_debug());
            io::Error::other(format!(
                "{address}, which its advertised.listeners gives for {listener}: {error}"
            ))
            .into()
        })
    }

    fn fetch_request(&self, session: &SessionRequest, wait: Duration) -> FetchRequest {
        let settings = &self.config.replication;
        let partition = |&((_, partition), position): &(PartitionId, Position)| FetchPartition {
            partition,
            current_leader_epoch: position.epoch,
            fetch_offset: position.log_end,
            last_fetched_epoch: position.last_epoch.unwrap_or(LeaderEpoch::NONE),
            log_start_offset: position.log_start,
            partition_max_bytes: settings.partition_max_bytes,
            ..Default::default()
        };
        let topics =
            session.partitions.chunk_by(|(one, _), (next, _)| one.0 == next.0).map(|of_topic| FetchTopic {
                topic_id: of_topic[0].0.0,
                partitions: of_topic.iter().map(partition).collect(),
                ..Default::default()
            });
        let forgotten =
            session.forgotten.chunk_by(|one, next| one.0 == next.0).map(|of_topic| ForgottenTopic {
                topic_id: of_topic[0].0,
                partitions: of_topic.iter().map(|&(_, index)| index).collect(),
                ..Default::default()
            });
        FetchRequest {
            replica_state: FetchReplicaState {
                replica_id: self.config.node_id,
                replica_epoch: self.lifecycle.epoch().unwrap_or(BrokerEpoch::NONE),
            },
            max_wait_ms: whole_millis(wait),
            min_bytes: settings.fetch_min_bytes,
            max_bytes: settings.response_max_bytes,
            session_id: session.session_id,
            session_epoch: session.session_epoch,
            topics: topics.collect(),
            forgotten_topics_data: forgotten.collect(),
            ..Default::default()
        }
    }
}

/// Rounded up, so that a short wait does not become none.
fn whole_millis(span: Duration) -> i32 {
    i32::try_from(span.as_micros().div_ceil(1000)).unwrap_or(i32::MAX)
}
