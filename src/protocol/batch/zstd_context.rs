//! zstd's scratch memory, which a thread keeps from one batch for the next.
//!
//! A new context asks the processor for its features. In a virtual machine that traps, and takes longer than
//! inflating a small batch. But a used one keeps its buffer, and with a buffer that is too large it accepts matches from
//! beyond a frame's window, which consumers refuse. So it serves only frames that a new one would treat alike.

use std::cell::Cell;

use zstd::zstd_safe::{DCtx, ResetDirective};

/// Enough for the window of zstd's default level.
const MAX_KEPT_BYTES: usize = 3 << 20;

thread_local! {
    static SPARE: Cell<Option<(Window, DCtx<'static>)>> = const { Cell::new(None) };
}

/// What a frame's header says of the buffer that it needs (RFC 8878, 3.1.1.1).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    /// The whole content, so that no match can reach beyond it.
    Whole,
    /// This descriptor, and no content size.
    Declared(u8),
}

impl Window {
    fn of(frame: &[u8]) -> Option<Self> {
        const SINGLE_SEGMENT: u8 = 1 << 5;
        const CONTENT_SIZE: u8 = 0b11 << 6;

        let &[0x28, 0xb5, 0x2f, 0xfd, flags, descriptor] = frame.first_chunk()? else { return None };
        match flags & SINGLE_SEGMENT {
            0 => (flags & CONTENT_SIZE == 0).then_some(Self::Declared(descriptor)),
            _ => Some(Self::Whole),
        }
    }
}

pub(super) struct ZstdContext {
    context: Option<DCtx<'static>>,
    /// That of the one frame which it serves, if it can be kept.
    window: Option<Window>,
}

impl ZstdContext {
    pub(super) fn for_frame(frame: &[u8]) -> Self {
        let window = Window::of(frame);
        let context = SPARE.take().filter(|(kept, _)| Some(*kept) == window).map(|(_, context)| context);
        Self { context, window }
    }

    pub(super) fn get(&mut self) -> &mut DCtx<'static> {
        self.context.get_or_insert_with(DCtx::create)
    }

    /// Frames that are joined to the first share a new context, which is not kept.
    pub(super) fn expect_another_frame(&mut self) {
        if self.window.is_some() {
            *self = Self { context: None, window: None };
        }
    }
}

impl Drop for ZstdContext {
    fn drop(&mut self) {
        if let Some((window, mut context)) = self.window.zip(self.context.take())
            && context.sizeof() <= MAX_KEPT_BYTES
            && context.reset(ResetDirective::SessionAndParameters).is_ok()
        {
            // It fails only while the thread ends.
            _ = SPARE.try_with(|spare| spare.set(Some((window, context))));
        }
    }
}
