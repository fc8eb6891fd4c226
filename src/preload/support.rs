//! What each preloaded library needs of the C library. They have no `std`, since they are called between
//! `fork` and `exec` and from signal handlers, where nothing may allocate or lock.

use core::{
    ffi::{CStr, c_char, c_void},
    ptr,
    sync::atomic::{AtomicPtr, Ordering::Relaxed},
};

const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

#[cfg_attr(not(target_env = "musl"), link(name = "c"), link(name = "dl"))]
unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn abort() -> !;
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// The function that one of ours hides.
pub struct Hidden {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Hidden {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The first call takes a lock, so each library makes it as it is loaded.
    pub fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            // SAFETY: The name ends with a NUL.
            self.address.store(unsafe { dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.address.load(Relaxed)
    }

    /// It looks nothing up.
    ///
    /// # Safety
    ///
    /// `F` must be the type of a pointer to the function.
    #[allow(dead_code, reason = "only the allocator's hooks need it")]
    #[inline(always)]
    pub unsafe fn if_found<F: Copy>(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: The caller has said so.
        (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to the function.
    pub unsafe fn as_function<F: Copy>(&self) -> F {
        // SAFETY: The caller has said so.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }
}
