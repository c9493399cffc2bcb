//! Kafka's files: segments, indexes, recovery and log directories.
