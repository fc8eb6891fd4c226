//! A library for `LD_PRELOAD` under `--browsers`. When a program starts a Chromium that it means to drive,
//! this starts our stand-in instead, with the browser's path before the browser's own arguments.
//!
//! No flag or variable of Chromium's could do that, and ChromeDriver has no hook but this.
#![no_std]

mod support;

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

use support::Hidden;

type Words = *const *const c_char;

/// Both lie beside this library. The socket is there for as long as the recording is.
const STAND_IN: &[u8] = b"cdp-trace-browser";
const SOCKET: &[u8] = b"socket";
/// `divert_browsers.cjs` has the same rule, for the systems that cannot preload this.
const NAME_PARTS: [&[u8]; 4] = [b"chrom", b"headless", b"edge", b"brave"];
const MAX_WORDS: usize = 512;
const MAX_PATH_BYTES: usize = 256;
const X_OK: c_int = 1;
const W_OK: c_int = 2;

unsafe extern "C" {
    fn access(path: *const c_char, mode: c_int) -> c_int;
    /// The first of the four words that it writes is the library's path.
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
}

static mut STAND_IN_PATH: [u8; MAX_PATH_BYTES] = [0; MAX_PATH_BYTES];
static mut SOCKET_PATH: [u8; MAX_PATH_BYTES] = [0; MAX_PATH_BYTES];

/// Defines each function, and the constructor that finds those which they hide.
macro_rules! hooks {
    ($($name:ident($($before:ident: $early:ty,)* ; $($between:ident: $middle:ty,)* ; $($after:ident: $late:ty),*) as $hidden:ident = $text:literal;)*) => {
        $(
            static $hidden: Hidden = Hidden::new($text);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($before: $early,)* path: *const c_char, $($between: $middle,)* words: Words, $($after: $late),*) -> c_int {
                type Function = unsafe extern "C" fn($($early,)* *const c_char, $($middle,)* Words, $($late),*) -> c_int;
                let mut room = [ptr::null(); MAX_WORDS];
                // SAFETY: The arguments are the caller's, for a function of this very type.
                unsafe {
                    let (path, words) = divert(path, words, &mut room).unwrap_or((path, words));
                    $hidden.as_function::<Function>()($($before,)* path, $($between,)* words, $($after),*)
                }
            }
        )*

        extern "C" fn on_load() {
            $($hidden.address();)*
            find_own_folder();
        }
    };
}

hooks! {
    execv(;;) as EXECV = c"execv";
    execvp(;;) as EXECVP = c"execvp";
    execve(;; environment: Words) as EXECVE = c"execve";
    posix_spawn(pid: *mut c_int,; actions: *const c_void, attributes: *const c_void,; environment: Words) as SPAWN = c"posix_spawn";
    posix_spawnp(pid: *mut c_int,; actions: *const c_void, attributes: *const c_void,; environment: Words) as SPAWNP = c"posix_spawnp";
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

fn find_own_folder() {
    let mut info = [ptr::null(); 4];
    // SAFETY: `dladdr` fills `info` if it succeeds. No other thread runs our code while we are being loaded.
    unsafe {
        if dladdr(on_load as *const c_void, &mut info) != 0 {
            let own_path = CStr::from_ptr(info[0]).to_bytes();
            STAND_IN_PATH = beside(own_path, STAND_IN);
            SOCKET_PATH = beside(own_path, SOCKET);
        }
    }
}

fn beside(path: &[u8], name: &[u8]) -> [u8; MAX_PATH_BYTES] {
    let folder = path.strip_suffix(file_name(path)).unwrap_or_default();
    let mut joined = [0; MAX_PATH_BYTES];
    for (place, &byte) in joined[..MAX_PATH_BYTES - 1].iter_mut().zip(folder.iter().chain(name)) {
        *place = byte;
    }
    joined
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Gives the program and the words to run instead, if any.
///
/// # Safety
///
/// `path` and `words` must be as `execv` wants them.
unsafe fn divert(
    path: *const c_char,
    words: Words,
    room: &mut [*const c_char; MAX_WORDS],
) -> Option<(*const c_char, Words)> {
    if path.is_null() || words.is_null() {
        return None;
    }
    let (stand_in, socket) = ((&raw const STAND_IN_PATH).cast(), (&raw const SOCKET_PATH).cast());
    // SAFETY: The list ends with a null pointer, and each text with a NUL.
    unsafe {
        let text = |word| CStr::from_ptr(word).to_bytes();
        let name = file_name(text(path));
        let has_part =
            |part: &&[u8]| name.windows(part.len()).any(|it| it.eq_ignore_ascii_case(part));
        let all_words = || (0..).map(|index| *words.add(index)).take_while(|word| !word.is_null());
        let has_flag = |flag: &[u8]| all_words().any(|word| text(word).starts_with(flag));
        // A launcher that searches the PATH itself must see each wrong guess fail.
        let is_diverted = NAME_PARTS.iter().any(has_part)
            && (has_flag(b"--remote-debugging-port=") || has_flag(b"--remote-debugging-pipe"))
            && !has_flag(b"--type=")
            && all_words().count() < MAX_WORDS - 1
            && (name == text(path) || access(path, X_OK) == 0)
            && access(stand_in, X_OK) == 0
            && access(socket, W_OK) == 0;
        if !is_diverted {
            return None;
        }
        for (place, word) in
            room.iter_mut().zip([stand_in, path].into_iter().chain(all_words().skip(1)))
        {
            *place = word;
        }
    }
    Some((stand_in, room.as_ptr()))
}
