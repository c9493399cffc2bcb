//! Listeners, framing, reply order and the outbound client.
