//! The APIs: one file for each, and the one table that drives both dispatch and ApiVersions.
//!
//! A handler calls the owner of the matter and shapes the reply, and no more. It is dropped at any await
//! if its connection ends, so whatever must finish belongs to the owner.

mod api_versions;
mod call;
mod delete_records;
mod describe_configs;
mod dispatch;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;

use std::sync::Arc;

pub(crate) use call::Call;
use call::Outcome;
use dispatch::{Api, on};
pub(crate) use dispatch::{ControllerApis, Dispatcher};
use klamm_protocol::messages::*;

use crate::broker::Broker;

/// Every API that a node serves, by key. A row serves all versions of its schema unless it says otherwise.
///
/// `on!(R, f)` takes `async fn f(Arc<Node>, Call, R) -> R::Response`, where `Node` is [`Broker`] or
/// [`ControllerApis`]. With `raw`, `f` gives the [`Outcome`] itself.
#[rustfmt::skip]
static TABLE: &[Api] = &[
    // librdkafka before 2.11.1 stops compressing unless version 0 is listed (KAFKA-18659).
    Api::of::<ProduceRequest>().broker(on!(raw ProduceRequest, produce::handle)).pipelined().listed_from(0),
    Api::of::<FetchRequest>().broker(on!(raw FetchRequest, fetch::handle)),
    Api::of::<ListOffsetsRequest>().broker(on!(ListOffsetsRequest, list_offsets::handle)),
    Api::of::<ApiVersionsRequest>()
        .broker(on!(ApiVersionsRequest, api_versions::handle))
        .controller(on!(ApiVersionsRequest, api_versions::handle)),
    Api::of::<DeleteRecordsRequest>().broker(on!(DeleteRecordsRequest, delete_records::handle)),
    Api::of::<OffsetForLeaderEpochRequest>().broker(on!(OffsetForLeaderEpochRequest, offset_for_leader_epoch::handle)),
    Api::of::<DescribeConfigsRequest>()
        .broker(on!(DescribeConfigsRequest, describe_configs::handle))
        .controller(on!(DescribeConfigsRequest, describe_configs::handle_on_controller)),
];
