//! The derive macro behind Klamm's wire codec.
