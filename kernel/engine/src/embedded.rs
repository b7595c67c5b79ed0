//! Machine code that is part of the binary. What every run needs is run where it lies,
//! since copying it would take a page fault for each 4 KiB.

// Loading machine code and making it executable are unsafe, as nothing can check it.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rustix::mm::{MprotectFlags, mprotect};
use wasmtime::component::Component;
use wasmtime::{CustomCodeMemory, Engine, Result};

/// Elsewhere pages are larger, or the instruction cache has to be told of new code.
const RUNS_IN_PLACE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// Bytes that start a page.
#[repr(C, align(4096))]
pub struct Paged<Bytes: ?Sized>(pub Bytes);

#[derive(Clone, Copy)]
pub struct Precompiled(&'static [u8]);

impl Precompiled {
    /// # Safety
    ///
    /// `code` must be from [`crate::precompile`], unchanged or packed. It is run as it is.
    pub const unsafe fn new(code: &'static Paged<[u8]>) -> Self {
        Self(&code.0)
    }

    pub fn load(self, engine: &Engine) -> Result<Component> {
        let code = match zstd::zstd_safe::get_frame_content_size(self.0) {
            Ok(Some(size)) => Cow::Owned(zstd::bulk::decompress(self.0, size as usize)?),
            _ if RUNS_IN_PLACE && self.claim() => {
                // SAFETY: the caller of `new` vouched for the bytes, which never change or go away.
                return unsafe { Component::deserialize_raw(engine, self.0.into()) };
            }
            _ => Cow::Borrowed(self.0),
        };
        // SAFETY: the caller of `new` vouched for the bytes.
        unsafe { Component::deserialize(engine, code) }
    }

    /// wasmtime takes one component at an address, so a process's later hosts get copies.
    fn claim(self) -> bool {
        static CLAIMED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
        CLAIMED.lock().is_ok_and(|mut claimed| claimed.insert(self.0.as_ptr().addr()))
    }
}

/// wasmtime makes memory that is not its own executable only through this.
pub(crate) fn publisher() -> Option<Arc<dyn CustomCodeMemory>> {
    RUNS_IN_PLACE.then(|| Arc::new(Publisher) as _)
}

struct Publisher;

impl CustomCodeMemory for Publisher {
    fn required_alignment(&self) -> usize {
        align_of::<Paged<()>>()
    }

    fn publish_executable(&self, start: *const u8, length: usize) -> Result<()> {
        let flags = MprotectFlags::READ | MprotectFlags::EXEC;
        // SAFETY: the pages hold one component's code, are read-only already, and stay readable.
        Ok(unsafe { mprotect(start.cast_mut().cast(), length, flags) }?)
    }

    /// A copy is unmapped next, and the binary's own pages must never become writable.
    fn unpublish_executable(&self, _: *const u8, _: usize) -> Result<()> {
        Ok(())
    }
}
