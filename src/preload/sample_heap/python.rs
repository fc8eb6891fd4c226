//! Samples Python's objects, which it keeps in arenas of its own, and gives a sample Python's stack.
//!
//! The objects come through `PyMem_SetAllocator`, as they do for `tracemalloc`. The frames are read where they
//! lie, because the functions that give them would allocate, and need the GIL. A thread's own frames hold still
//! even while it runs an extension without that.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    iter, ptr,
    sync::atomic::{
        AtomicU8,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use crate::{
    c,
    heap_ring::{MAX_STACK_BYTES, PythonFrame, Record, facts, kind},
    ring, sampler,
};

type Pointer = *mut c_void;

/// The states, in the order in which they come.
const ABSENT: u8 = 0;
const STARTING: u8 = 1;
const BEING_HOOKED: u8 = 2;
const HOOKED: u8 = 3;
/// Those of `PyMem_Malloc` and of `PyObject_Malloc`. The third is `malloc` itself.
const MEMORY_DOMAIN: usize = 1;
const OBJECT_DOMAIN: usize = 2;

static STATE: AtomicU8 = AtomicU8::new(ABSENT);
/// Each of these is written once, before the state that lets others read it.
static mut API: Option<Api> = None;
static mut CODE_MEMBERS: CodeMembers = CodeMembers { name: 0, file: 0, first_line: 0 };
static mut WRAPPED: [Option<PythonAllocator>; 3] = [None; 3];

#[derive(Clone, Copy)]
struct Api {
    layout: FrameLayout,
    code_type: Pointer,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> Pointer,
    get_allocator: unsafe extern "C" fn(c_int, *mut PythonAllocator),
    set_allocator: unsafe extern "C" fn(c_int, *const PythonAllocator),
    type_slot: unsafe extern "C" fn(Pointer, c_int) -> *const Member,
    text_len: unsafe extern "C" fn(Pointer) -> isize,
    copy_text: unsafe extern "C" fn(Pointer, *mut u32, isize, c_int) -> *mut u32,
    line_at: unsafe extern "C" fn(Pointer, c_int) -> c_int,
    /// Python 3.11 has no such function.
    line_of_frame: Option<unsafe extern "C" fn(Pointer) -> c_int>,
}

/// The offsets that differ between versions, from CPython's headers.
#[derive(Clone, Copy)]
struct FrameLayout {
    /// The pointers that lead from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    code: usize,
    caller: usize,
    line_function: Option<&'static CStr>,
}

impl FrameLayout {
    fn of(version: &[u8]) -> Option<Self> {
        let line_function = Some(c"PyUnstable_InterpreterFrame_GetLine");
        Some(match version.get(..5)? {
            b"3.10." => Self {
                to_frame: &[24],
                code: 32,
                caller: 24,
                line_function: Some(c"PyFrame_GetLineNumber"),
            },
            b"3.11." => Self { to_frame: &[56, 8], code: 32, caller: 48, line_function: None },
            b"3.12." => Self { to_frame: &[56, 0], code: 0, caller: 8, line_function },
            b"3.13." | b"3.14." | b"3.15." => {
                Self { to_frame: &[72], code: 0, caller: 8, line_function }
            }
            _ => return None,
        })
    }
}

/// Their offsets in a code object, which its type tells.
#[derive(Clone, Copy)]
struct CodeMembers {
    name: usize,
    file: usize,
    first_line: usize,
}

/// `PyMemberDef`.
#[repr(C)]
struct Member {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    rest: [usize; 2],
}

/// `PyMemAllocatorEx`.
#[derive(Clone, Copy)]
#[repr(C)]
struct PythonAllocator {
    context: Pointer,
    malloc: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    calloc: unsafe extern "C" fn(Pointer, usize, usize) -> Pointer,
    realloc: unsafe extern "C" fn(Pointer, Pointer, usize) -> Pointer,
    free: unsafe extern "C" fn(Pointer, Pointer),
}

/// Call it as the library is loaded, since a lookup may not be made inside `malloc`.
pub fn look_up() {
    // SAFETY: These are the functions' types, and no other thread runs our code yet.
    unsafe {
        let Some(version) =
            c::function::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")
        else {
            return;
        };
        let api = || {
            let layout = FrameLayout::of(CStr::from_ptr(version()).to_bytes())?;
            Some(Api {
                layout,
                code_type: Some(c::symbol(c"PyCode_Type")).filter(|it| !it.is_null())?,
                is_initialized: c::function(c"Py_IsInitialized")?,
                this_thread: c::function(c"PyGILState_GetThisThreadState")?,
                get_allocator: c::function(c"PyMem_GetAllocator")?,
                set_allocator: c::function(c"PyMem_SetAllocator")?,
                type_slot: c::function(c"PyType_GetSlot")?,
                text_len: c::function(c"PyUnicode_GetLength")?,
                copy_text: c::function(c"PyUnicode_AsUCS4")?,
                line_at: c::function(c"PyCode_Addr2Line")?,
                line_of_frame: match layout.line_function {
                    Some(name) => Some(c::function(name)?),
                    None => None,
                },
            })
        };
        let Some(api) = api() else { return ring::note(facts::HAS_UNKNOWN_PYTHON) };
        API = Some(api);
    }
    STATE.store(STARTING, Release);
    ring::note(facts::HAS_PYTHON);
}

fn api() -> Option<Api> {
    // SAFETY: It is not written after the state has changed.
    if STATE.load(Acquire) == ABSENT { None } else { unsafe { API } }
}

/// Python frees its modules as it ends, and with them what they have leaked.
pub fn note_exit_if_finalizing() {
    // SAFETY: It may be called at any time.
    if STATE.load(Acquire) == HOOKED
        && api().is_some_and(|api| unsafe { (api.is_initialized)() } == 0)
    {
        ring::note_exit();
    }
}

/// Writes the record with Python's stack, and returns false if this thread has none.
pub fn write_if_running(record: Record) -> bool {
    let Some(api) = api() else { return false };
    // SAFETY: Between its start and its end, Python's threads, frames and code are as its layout says.
    unsafe {
        if (api.is_initialized)() == 0 {
            return false;
        }
        // Any sooner, Python's own set-up could replace the hooks.
        if STATE.compare_exchange(STARTING, BEING_HOOKED, Relaxed, Relaxed).is_ok() {
            hook(&api);
        }
        if STATE.load(Acquire) != HOOKED {
            return false;
        }
        let members = CODE_MEMBERS;
        let texts =
            |code: Pointer| [members.name, members.file].map(|offset| pointer_at(code, offset));
        let lens = |code| texts(code).map(|text| (api.text_len)(text).max(0) as usize);
        let (mut count, mut bytes) = (0, 0);
        for (_, code) in frames(&api) {
            let more =
                size_of::<PythonFrame>() + lens(code).iter().sum::<usize>() * size_of::<u32>();
            if bytes + more > MAX_STACK_BYTES {
                break;
            }
            (count, bytes) = (count + 1, bytes + more);
        }
        if count == 0 {
            return false;
        }
        let stack_bytes = bytes.next_multiple_of(size_of::<u64>()) as u64;
        ring::write(Record { kind: kind::PYTHON_BLOCK, stack_bytes, ..record }, |mut room| {
            for (frame, code) in frames(&api).take(count) {
                let [function_len, file_len] = lens(code);
                room.cast::<PythonFrame>().write(PythonFrame {
                    line: code.byte_add(members.first_line).cast::<u32>().read(),
                    current_line: current_line(&api, frame, code).max(0) as u32,
                    function_len: function_len as u32,
                    file_len: file_len as u32,
                });
                room = room.add(size_of::<PythonFrame>());
                for (text, len) in iter::zip(texts(code), [function_len, file_len]) {
                    (api.copy_text)(text, room.cast(), len as isize, 0);
                    room = room.add(len * size_of::<u32>());
                }
            }
        });
    }
    true
}

/// # Safety
///
/// A pointer must lie there.
unsafe fn pointer_at(base: Pointer, offset: usize) -> Pointer {
    // SAFETY: The caller has said so.
    unsafe { base.byte_add(offset).cast::<Pointer>().read() }
}

/// Each frame of this thread that runs code, with that code. The innermost comes first.
///
/// # Safety
///
/// Python must be running.
unsafe fn frames(api: &Api) -> impl Iterator<Item = (Pointer, Pointer)> {
    /// An object's type lies at the second of these in a free-threaded build.
    const TYPE_OFFSETS: [usize; 2] = [8, 24];
    /// Since Python 3.14 they say how the reference is counted.
    const TAG_BITS: usize = 3;
    let Api { layout, code_type, .. } = *api;
    // SAFETY: The layout is this version's, and a frame keeps its code alive.
    unsafe {
        let follow =
            |base: Pointer, offset| Some(pointer_at(base, offset)).filter(|it| !it.is_null());
        let thread = Some((api.this_thread)()).filter(|it| !it.is_null());
        let innermost = thread.and_then(|thread| {
            layout.to_frame.iter().try_fold(thread, |base, &offset| follow(base, offset))
        });
        iter::successors(innermost, move |&frame| follow(frame, layout.caller)).filter_map(
            move |frame| {
                let code = pointer_at(frame, layout.code).map_addr(|address| address & !TAG_BITS);
                let is_code = !code.is_null()
                    && TYPE_OFFSETS.iter().any(|&at| pointer_at(code, at) == code_type);
                is_code.then_some((frame, code))
            },
        )
    }
}

/// # Safety
///
/// The frame must be running that code.
unsafe fn current_line(api: &Api, frame: Pointer, code: Pointer) -> c_int {
    const INSTRUCTION_IN_FRAME: usize = 56;
    const SIZE_IN_TYPE: usize = 32;
    // SAFETY: Those offsets are Python 3.11's, whose instructions follow their code object.
    unsafe {
        if let Some(line_of_frame) = api.line_of_frame {
            return line_of_frame(frame);
        }
        let first = code.addr() + pointer_at(api.code_type, SIZE_IN_TYPE).addr();
        (api.line_at)(
            code,
            pointer_at(frame, INSTRUCTION_IN_FRAME).addr().wrapping_sub(first) as c_int,
        )
    }
}

/// # Safety
///
/// Python must be running, and only one thread may ever call this.
unsafe fn hook(api: &Api) {
    const MEMBERS_SLOT: c_int = 72;
    // SAFETY: A type's members end with one that has no name.
    unsafe {
        let offset_of = |wanted: &CStr| {
            let first =
                Some((api.type_slot)(api.code_type, MEMBERS_SLOT)).filter(|it| !it.is_null())?;
            let mut members =
                (0..).map(|index| &*first.add(index)).take_while(|it| !it.name.is_null());
            members.find(|member| CStr::from_ptr(member.name) == wanted).map(|member| member.offset)
        };
        let (Some(name), Some(file), Some(first_line)) =
            (offset_of(c"co_name"), offset_of(c"co_filename"), offset_of(c"co_firstlineno"))
        else {
            return ring::note(facts::HAS_UNKNOWN_PYTHON);
        };
        CODE_MEMBERS = CodeMembers { name, file, first_line };
        wrap::<MEMORY_DOMAIN>(api);
        wrap::<OBJECT_DOMAIN>(api);
    }
    STATE.store(HOOKED, Release);
}

/// The wrapper keeps the context, so a thread that meets it half installed still makes a right call.
///
/// # Safety
///
/// As for [`hook`].
unsafe fn wrap<const DOMAIN: usize>(api: &Api) {
    /// # Safety
    ///
    /// The wrapper must have been installed.
    #[inline(always)]
    unsafe fn sampled<const DOMAIN: usize>(
        size: usize,
        call: impl FnOnce(PythonAllocator) -> Pointer,
    ) -> Pointer {
        let paused = sampler::pause();
        // SAFETY: It was written before that.
        let block = unsafe { WRAPPED[DOMAIN] }.map_or(ptr::null_mut(), call);
        sampler::resume(paused, block, size, kind::NATIVE_BLOCK);
        block
    }
    unsafe extern "C" fn malloc<const DOMAIN: usize>(context: Pointer, size: usize) -> Pointer {
        // SAFETY: Python's promises to us are those that the wrapped function needs.
        unsafe { sampled::<DOMAIN>(size, |real| (real.malloc)(context, size)) }
    }
    unsafe extern "C" fn calloc<const DOMAIN: usize>(
        context: Pointer,
        count: usize,
        size: usize,
    ) -> Pointer {
        // SAFETY: As above.
        unsafe {
            sampled::<DOMAIN>(count.wrapping_mul(size), |real| (real.calloc)(context, count, size))
        }
    }
    unsafe extern "C" fn realloc<const DOMAIN: usize>(
        context: Pointer,
        block: Pointer,
        size: usize,
    ) -> Pointer {
        sampler::freeing(block);
        // SAFETY: As above.
        unsafe { sampled::<DOMAIN>(size, |real| (real.realloc)(context, block, size)) }
    }
    unsafe extern "C" fn free<const DOMAIN: usize>(context: Pointer, block: Pointer) {
        sampler::freeing(block);
        // SAFETY: As above.
        unsafe {
            if let Some(real) = WRAPPED[DOMAIN] {
                (real.free)(context, block);
            }
        }
    }

    let wrapper = PythonAllocator {
        context: ptr::null_mut(),
        malloc: malloc::<DOMAIN>,
        calloc: calloc::<DOMAIN>,
        realloc: realloc::<DOMAIN>,
        free: free::<DOMAIN>,
    };
    let mut real = wrapper;
    // SAFETY: The caller is the only writer.
    unsafe {
        (api.get_allocator)(DOMAIN as c_int, &mut real);
        WRAPPED[DOMAIN] = Some(real);
        (api.set_allocator)(DOMAIN as c_int, &PythonAllocator { context: real.context, ..wrapper });
    }
}
