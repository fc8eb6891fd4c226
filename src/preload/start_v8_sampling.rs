//! An addon that Node loads under `--memory`. It starts V8's sampling of the calling thread's heap.
//!
//! The inspector can start that too, but then collects all garbage each time that it is asked for the samples. That
//! would stall the program, and hide both its spikes and its churn.
//!
//! It also counts the bytes that collections free, since nobody learns the size of a sample that dies unseen.
#![no_std]

#[allow(dead_code, reason = "it writes to no ring")]
#[path = "../event/heap_ring.rs"]
mod heap_ring;
#[allow(dead_code, reason = "it hides no function")]
mod support;

use core::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use heap_ring::V8_INTERVAL_BYTES;

const NAPI_OK: c_int = 0;
const MAX_FRAMES: c_int = 64;
/// `v8::HeapStatistics` is some fifteen sizes, and only ever gains more at its end.
const STATISTICS_WORDS: usize = 128;
const USED_SIZE_WORD: usize = 4;
/// Of `v8::GCType`: the two that collect the young objects, and the one that collects all.
const COLLECTIONS_THAT_FREE: c_int = 0b111;

/// The script gives us a shared `BigUint64Array` with this layout as our `exports`.
#[repr(C)]
struct Collections {
    freed_bytes: AtomicU64,
    /// The size of the heap when the latest one began.
    bytes_before: AtomicU64,
}

/// It is given the isolate, the kind of collection, its flags, and our [`Collections`].
type Callback = unsafe extern "C" fn(*mut c_void, c_int, c_int, *const Collections);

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
    #[link_name = "_ZN2v87Isolate21AddGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_"]
    fn call_before_collection(
        isolate: *mut c_void,
        callback: Callback,
        data: *const Collections,
        kinds: c_int,
    );
    #[link_name = "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_"]
    fn call_after_collection(
        isolate: *mut c_void,
        callback: Callback,
        data: *const Collections,
        kinds: c_int,
    );
    #[link_name = "_ZN2v87Isolate24RemoveGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"]
    fn stop_calling_before(isolate: *mut c_void, callback: Callback, data: *const Collections);
    #[link_name = "_ZN2v87Isolate24RemoveGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"]
    fn stop_calling_after(isolate: *mut c_void, callback: Callback, data: *const Collections);
    #[link_name = "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE"]
    fn read_heap_statistics(isolate: *mut c_void, statistics: *mut [usize; STATISTICS_WORDS]);
    fn napi_create_reference(
        environment: *mut c_void,
        value: *mut c_void,
        count: u32,
        reference: *mut *mut c_void,
    ) -> c_int;
    fn napi_add_env_cleanup_hook(
        environment: *mut c_void,
        hook: unsafe extern "C" fn(*const Collections),
        data: *const Collections,
    ) -> c_int;
    fn napi_get_typedarray_info(
        environment: *mut c_void,
        array: *mut c_void,
        kind: *mut c_int,
        len: *mut usize,
        data: *mut *const Collections,
        buffer: *mut *mut c_void,
        offset: *mut usize,
    ) -> c_int;
}

unsafe fn used_bytes(isolate: *mut c_void) -> u64 {
    let mut statistics = [0; STATISTICS_WORDS];
    // SAFETY: The isolate is this thread's, and there is room for all that it writes.
    unsafe { read_heap_statistics(isolate, &mut statistics) };
    statistics[USED_SIZE_WORD] as u64
}

unsafe extern "C" fn before_collection(
    isolate: *mut c_void,
    _: c_int,
    _: c_int,
    collections: *const Collections,
) {
    // SAFETY: V8 calls this on the isolate's thread, with what we have given it.
    unsafe { (*collections).bytes_before.store(used_bytes(isolate), Relaxed) };
}

unsafe extern "C" fn after_collection(
    isolate: *mut c_void,
    _: c_int,
    _: c_int,
    collections: *const Collections,
) {
    // SAFETY: Likewise.
    let (collections, bytes_after) = unsafe { (&*collections, used_bytes(isolate)) };
    let freed_bytes = collections.bytes_before.swap(0, Relaxed).saturating_sub(bytes_after);
    collections.freed_bytes.fetch_add(freed_bytes, Relaxed);
}

unsafe extern "C" fn stop_counting(collections: *const Collections) {
    // SAFETY: Node calls this inside the isolate that has both callbacks.
    unsafe {
        stop_calling_before(current_isolate(), before_collection, collections);
        stop_calling_after(current_isolate(), after_collection, collections);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn napi_register_module_v1(
    environment: *mut c_void,
    exports: *mut c_void,
) -> *mut c_void {
    let mut collections = ptr::null();
    // SAFETY: Node calls this on a thread that is in an isolate. It leaves out each answer that has a null pointer.
    unsafe {
        let isolate = current_isolate();
        start_sampling(heap_profiler(isolate), V8_INTERVAL_BYTES, MAX_FRAMES, 0);
        napi_get_typedarray_info(
            environment,
            exports,
            ptr::null_mut(),
            ptr::null_mut(),
            &mut collections,
            ptr::null_mut(),
            ptr::null_mut(),
        );
        // The reference keeps the array until the thread's environment ends, and the hook runs just before that.
        let is_kept = !collections.is_null()
            && napi_create_reference(environment, exports, 1, &mut ptr::null_mut()) == NAPI_OK
            && napi_add_env_cleanup_hook(environment, stop_counting, collections) == NAPI_OK;
        if is_kept {
            call_before_collection(isolate, before_collection, collections, COLLECTIONS_THAT_FREE);
            call_after_collection(isolate, after_collection, collections, COLLECTIONS_THAT_FREE);
        }
    }
    exports
}
