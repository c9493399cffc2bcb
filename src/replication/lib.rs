//! High-watermark rules and fetch sessions.
