//! The klamm commands.
