//! zstd's scratch memory, which a thread keeps from one batch for the next.
//!
//! A new context asks the processor for its features. In a virtual machine that traps, and takes longer than
//! inflating a small batch. A context is reset before it is kept, so nothing passes from one batch to another.

// No node's state is in it, so the nodes of a simulation may share it.
#![allow(clippy::disallowed_macros)]

use std::cell::Cell;

use zstd::zstd_safe::{DCtx, ResetDirective};

/// Enough for the window of zstd's default level.
const MAX_KEPT_BYTES: usize = 3 << 20;

thread_local! {
    static SPARE: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct ZstdContext(Option<DCtx<'static>>);

impl ZstdContext {
    pub(super) fn get(&mut self) -> &mut DCtx<'static> {
        self.0.get_or_insert_with(|| SPARE.take().unwrap_or_else(DCtx::create))
    }
}

impl Drop for ZstdContext {
    fn drop(&mut self) {
        if let Some(mut context) = self.0.take()
            && context.sizeof() <= MAX_KEPT_BYTES
            && context.reset(ResetDirective::SessionAndParameters).is_ok()
        {
            // It fails only while the thread ends.
            _ = SPARE.try_with(|spare| spare.set(Some(context)));
        }
    }
}
