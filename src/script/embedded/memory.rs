//! Enforces the engine's memory limit.
//!
//! QuickJS has its own limit, but when that is reached it throws an arbitrary value, even `null`, which a
//! script can catch. This allocator ends the script instead, and allows some extra memory for unwinding.

use std::ptr::null_mut;
use std::rc::Rc;

use rquickjs::allocator::{Allocator, RustAllocator};

use crate::error::{Error, Kind};
use crate::script::host::Host;

const UNWIND_BYTES: usize = 16 << 20;

pub fn limit_error(mib: usize) -> Error {
    Error::new(Kind::Script, format!("the script needs more than {mib} MiB of memory"))
        .hint("raise script.memoryLimit, or use another --runtime")
}

pub struct LimitedAllocator {
    pub host: Rc<Host>,
    pub used: usize,
}

impl LimitedAllocator {
    /// Calls `allocate`, which replaces `freed` bytes with `size` bytes, unless that would exceed the limit
    /// by more than `UNWIND_BYTES`.
    fn allocate_within_limit(
        &mut self,
        freed: usize,
        size: usize,
        allocate: impl FnOnce() -> *mut u8,
    ) -> *mut u8 {
        let mib = self.host.globals.memory_limit;
        let wanted = (self.used - freed).saturating_add(size);
        let excess = wanted.saturating_sub(mib.saturating_mul(1 << 20));
        if excess > 0 && !self.host.state.has_ended() {
            self.host.state.end(Err(limit_error(mib)));
        }
        let block = if excess > UNWIND_BYTES { null_mut() } else { allocate() };
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made the block.
            self.used = self.used - freed + unsafe { Self::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block is made, measured and freed by `RustAllocator`, and a refusal is a null pointer.
unsafe impl Allocator for LimitedAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.allocate_within_limit(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.allocate_within_limit(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.used -= Self::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        unsafe {
            self.allocate_within_limit(Self::usable_size(block), size, || RustAllocator.realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
