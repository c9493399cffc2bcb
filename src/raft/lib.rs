//! The rules of the KRaft quorum.
