//! Kafka's ids, error codes, messages and record batches.
