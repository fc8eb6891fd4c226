//! An addon that Node loads under `--memory`. It starts V8's sampling of the calling thread's heap.
//!
//! The inspector can start that too, but then collects all garbage each time that it is asked for the samples. That
//! would stall the program, and hide both its spikes and its churn.
#![no_std]

#[allow(dead_code, reason = "it writes to no ring")]
#[path = "../event/heap_ring.rs"]
mod heap_ring;
#[allow(dead_code, reason = "it hides no function")]
mod support;

use core::ffi::{c_int, c_void};

use heap_ring::V8_INTERVAL_BYTES;

const MAX_FRAMES: c_int = 64;

// The names spell out the types. With a V8 that has changed them, loading fails and Node throws.
unsafe extern "C" {
    #[link_name = "_ZN2v87Isolate10GetCurrentEv"]
    fn current_isolate() -> *mut c_void;
    #[link_name = "_ZN2v87Isolate15GetHeapProfilerEv"]
    fn heap_profiler(isolate: *mut c_void) -> *mut c_void;
    #[link_name = "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE"]
    fn start_sampling(
        profiler: *mut c_void,
        interval_bytes: u64,
        max_frames: c_int,
        flags: c_int,
    ) -> bool;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn napi_register_module_v1(_: *mut c_void, exports: *mut c_void) -> *mut c_void {
    // SAFETY: Node calls this on a thread that is in an isolate.
    unsafe { start_sampling(heap_profiler(current_isolate()), V8_INTERVAL_BYTES, MAX_FRAMES, 0) };
    exports
}
