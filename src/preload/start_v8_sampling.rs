//! An addon that Node loads under `--memory`. It starts V8's sampling of the calling thread's heap.
//!
//! The inspector can start that too, but then collects all garbage each time that it is asked for the samples. That
//! would stall the program, and hide both its spikes and its churn.
//!
//! It also counts bytes at each collection, since nobody learns the size of a sample that dies unseen, and a busy
//! worker cannot be asked for its samples at all.
#![no_std]

#[allow(dead_code, reason = "it writes to no ring")]
#[path = "../event/heap_ring.rs"]
mod heap_ring;
#[allow(dead_code, reason = "it hides no function")]
mod support;

use core::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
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
struct Counts {
    /// By this thread's collections.
    freed_bytes: AtomicU64,
    /// By all threads, each up to its latest collection or its end. Only the main thread's has it.
    allocated_bytes: AtomicU64,
    /// The size of this thread's heap at the last look.
    used_bytes: AtomicU64,
}

/// The main thread is the first to load us, and the last to end.
static MAIN_COUNTS: AtomicPtr<Counts> = AtomicPtr::new(ptr::null_mut());

/// It is given the isolate, the kind of collection, its flags, and our [`Counts`].
type Callback = unsafe extern "C" fn(*mut c_void, c_int, c_int, *const Counts);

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
        data: *const Counts,
        kinds: c_int,
    );
    #[link_name = "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_"]
    fn call_after_collection(
        isolate: *mut c_void,
        callback: Callback,
        data: *const Counts,
        kinds: c_int,
    );
    #[link_name = "_ZN2v87Isolate24RemoveGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"]
    fn stop_calling_before(isolate: *mut c_void, callback: Callback, data: *const Counts);
    #[link_name = "_ZN2v87Isolate24RemoveGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"]
    fn stop_calling_after(isolate: *mut c_void, callback: Callback, data: *const Counts);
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
        hook: unsafe extern "C" fn(*const Counts),
        data: *const Counts,
    ) -> c_int;
    fn napi_get_typedarray_info(
        environment: *mut c_void,
        array: *mut c_void,
        kind: *mut c_int,
        len: *mut usize,
        data: *mut *const Counts,
        buffer: *mut *mut c_void,
        offset: *mut usize,
    ) -> c_int;
}

/// # Safety
///
/// The isolate must be this thread's.
unsafe fn used_bytes(isolate: *mut c_void) -> u64 {
    let mut statistics = [0; STATISTICS_WORDS];
    // SAFETY: There is room for all that it writes.
    unsafe { read_heap_statistics(isolate, &mut statistics) };
    statistics[USED_SIZE_WORD] as u64
}

unsafe extern "C" fn count_growth(isolate: *mut c_void, _: c_int, _: c_int, counts: *const Counts) {
    // SAFETY: This is called on the isolate's thread, while its counts and the main thread's are kept.
    unsafe {
        let now_bytes = used_bytes(isolate);
        let growth_bytes = now_bytes.saturating_sub((*counts).used_bytes.swap(now_bytes, Relaxed));
        if let Some(main) = MAIN_COUNTS.load(Acquire).as_ref() {
            main.allocated_bytes.fetch_add(growth_bytes, Relaxed);
        }
    }
}

unsafe extern "C" fn count_freed(isolate: *mut c_void, _: c_int, _: c_int, counts: *const Counts) {
    // SAFETY: Likewise.
    let (counts, now_bytes) = unsafe { (&*counts, used_bytes(isolate)) };
    let freed_bytes = counts.used_bytes.swap(now_bytes, Relaxed).saturating_sub(now_bytes);
    counts.freed_bytes.fetch_add(freed_bytes, Relaxed);
}

unsafe extern "C" fn stop_counting(counts: *const Counts) {
    // SAFETY: Node calls this inside the isolate that has both callbacks.
    unsafe {
        let isolate = current_isolate();
        count_growth(isolate, 0, 0, counts);
        stop_calling_before(isolate, count_growth, counts);
        stop_calling_after(isolate, count_freed, counts);
    }
    _ = MAIN_COUNTS.compare_exchange(counts.cast_mut(), ptr::null_mut(), Relaxed, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn napi_register_module_v1(
    environment: *mut c_void,
    exports: *mut c_void,
) -> *mut c_void {
    let mut counts = ptr::null();
    // SAFETY: Node calls this on a thread that is in an isolate. It leaves out each answer that has a null pointer.
    unsafe {
        let isolate = current_isolate();
        start_sampling(heap_profiler(isolate), V8_INTERVAL_BYTES, MAX_FRAMES, 0);
        napi_get_typedarray_info(
            environment,
            exports,
            ptr::null_mut(),
            ptr::null_mut(),
            &mut counts,
            ptr::null_mut(),
            ptr::null_mut(),
        );
        // The reference keeps the array until the thread's environment ends, and the hook runs just before that.
        let is_kept = !counts.is_null()
            && napi_create_reference(environment, exports, 1, &mut ptr::null_mut()) == NAPI_OK
            && napi_add_env_cleanup_hook(environment, stop_counting, counts) == NAPI_OK;
        if is_kept {
            (*counts).used_bytes.store(used_bytes(isolate), Relaxed);
            _ = MAIN_COUNTS.compare_exchange(ptr::null_mut(), counts.cast_mut(), Release, Relaxed);
            call_before_collection(isolate, count_growth, counts, COLLECTIONS_THAT_FREE);
            call_after_collection(isolate, count_freed, counts, COLLECTIONS_THAT_FREE);
        }
    }
    exports
}
