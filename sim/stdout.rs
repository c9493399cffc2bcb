//! This crate's `print!` and `println!`. Those of `std` panic when the reader has gone, as `head` does.

// The simulation has ended or not begun, so the process is ours to end.
#![allow(clippy::disallowed_methods)]

use std::fmt;
use std::io::{self, ErrorKind, Write};

/// What a shell reports for a process that SIGPIPE has ended.
const BROKEN_PIPE: i32 = 141;

macro_rules! print {
    ($($text:tt)+) => { $crate::stdout::write(format_args!($($text)+)) };
}

macro_rules! println {
    () => { print!("\n") };
    ($($text:tt)+) => { print!("{}\n", format_args!($($text)+)) };
}

pub fn write(text: fmt::Arguments<'_>) {
    let Err(error) = io::stdout().write_fmt(text) else { return };
    if error.kind() == ErrorKind::BrokenPipe {
        std::process::exit(BROKEN_PIPE);
    }
    eprintln!("cannot write to standard output: {error}");
    std::process::exit(1);
}
