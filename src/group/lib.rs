//! The rules of the group coordinator.
