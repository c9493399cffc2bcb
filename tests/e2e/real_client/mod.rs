//! librdkafka on one node, as an application would use it.

mod admin;
mod groups;
mod records;
