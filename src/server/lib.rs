//! A Klamm node: request handlers, drivers, start and stop.
