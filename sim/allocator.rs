//! The runner's allocator: mimalloc, behind a stack of freed blocks for each small size.
//!
//! A run makes millions of small, short-lived blocks on one thread. mimalloc goes through a page's other free blocks
//! before it reuses one, and by then that has left the processor's cache. Here the last block freed is the next one used.

// An allocator cannot be written without it.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use mimalloc::MiMalloc;

/// The sizes of small blocks are multiples of this, and so are their addresses.
const STEP: usize = 16;
const SIZES: usize = 128;
/// Further blocks go back to mimalloc. It also bounds what a thread leaves behind when it ends.
const MAX_DEPTH: usize = 256;

/// Free blocks of one size. Each begins with the address of the next.
struct Stack {
    top: Cell<*mut u8>,
    depth: Cell<usize>,
}

thread_local! {
    static STACKS: [Stack; SIZES] =
        const { [const { Stack { top: Cell::new(ptr::null_mut()), depth: Cell::new(0) } }; SIZES] };
}

/// Which stack serves `layout`, if one does.
#[inline]
fn stack_of(layout: Layout) -> Option<usize> {
    let index = layout.size().wrapping_sub(1) / STEP;
    (index < SIZES && layout.align() <= STEP).then_some(index)
}

#[inline]
fn block_of(index: usize) -> Layout {
    // SAFETY: the alignment is a power of two, and the size is small.
    unsafe { Layout::from_size_align_unchecked((index + 1) * STEP, STEP) }
}

pub struct Allocator;

// SAFETY: every block comes from mimalloc, a small one with the layout of its stack, which covers the one asked for.
// A block is on at most one stack, and only while nobody else has it.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(index) = stack_of(layout) else { return unsafe { MiMalloc.alloc(layout) } };
        STACKS.with(|stacks| {
            let Stack { top, depth } = &stacks[index];
            let block = top.get();
            if block.is_null() {
                return unsafe { MiMalloc.alloc(block_of(index)) };
            }
            top.set(unsafe { block.cast::<*mut u8>().read() });
            depth.set(depth.get().wrapping_sub(1));
            block
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { MiMalloc.alloc_zeroed(stack_of(layout).map_or(layout, block_of)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(index) = stack_of(layout) else { return unsafe { MiMalloc.dealloc(block, layout) } };
        STACKS.with(|stacks| {
            let Stack { top, depth } = &stacks[index];
            if depth.get() >= MAX_DEPTH {
                return unsafe { MiMalloc.dealloc(block, block_of(index)) };
            }
            unsafe { block.cast::<*mut u8>().write(top.replace(block)) };
            depth.set(depth.get() + 1);
        })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (stack_of(layout), stack_of(wanted)) {
            (None, None) => unsafe { MiMalloc.realloc(block, layout, size) },
            (old, new) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(wanted);
                if !moved.is_null() {
                    ptr::copy_nonoverlapping(block, moved, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
