//! The cluster's metadata image and the one way to change it.
