//! librdkafka on one node, as an application would use it.

mod admin;
mod compaction;
mod consumers;
mod groups;
mod quotas;
mod records;
mod settings;
mod transactions;
