//! The seam: tasks, time, randomness, TCP and files.
