//! Kafka's settings: the table, the layers and typed views.
