//! The simulator's hooks, which compile to nothing in production.
