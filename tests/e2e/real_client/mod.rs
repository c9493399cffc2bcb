//! librdkafka on one node, as an application would use it.

mod admin;
mod compaction;
mod groups;
mod quotas;
mod records;
mod transactions;
