use std::{
    ffi::{CStr, c_int, c_void},
    fs, io, mem,
};

use super::{Region, Totals};

/// `process` is a pid or `self`, here and in [`regions`].
pub(crate) fn totals(process: &str) -> io::Result<Totals> {
    let mut totals = Totals::default();
    for (name, bytes) in read(&format!("/proc/{process}/status"))?.lines().filter_map(size_line) {
        match name {
            "VmRSS" => totals.resident = bytes,
            "VmHWM" => totals.peak_resident = bytes,
            "RssAnon" => totals.anonymous_resident = bytes,
            "VmSwap" => totals.swapped = bytes,
            _ => {}
        }
    }
    Ok(totals)
}

pub(crate) fn regions(process: &str) -> io::Result<Vec<Region>> {
    Ok(parse_smaps(&read(&format!("/proc/{process}/smaps"))?))
}

/// The names of files and processes need not be UTF-8.
fn read(path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

fn parse_smaps(smaps: &str) -> Vec<Region> {
    let mut regions = Vec::new();
    for line in smaps.lines() {
        if let Some(region) = region_line(line) {
            regions.push(region);
        } else if let (Some((name, bytes)), Some(region)) = (size_line(line), regions.last_mut()) {
            match name {
                "Pss" => region.proportional = bytes,
                "Private_Clean" => region.private_clean = bytes,
                "Private_Dirty" => region.private_dirty = bytes,
                "Shared_Clean" => region.shared_clean = bytes,
                "Shared_Dirty" => region.shared_dirty = bytes,
                "Swap" => region.swapped = bytes,
                _ => {}
            }
        }
    }
    regions
}

/// `Name:   123 kB`
fn size_line(line: &str) -> Option<(&str, u64)> {
    let (name, size) = line.strip_suffix(" kB")?.split_once(':')?;
    Some((name, size.trim().parse::<u64>().ok()? * 1024))
}

/// `start-end permissions offset device inode file`
fn region_line(line: &str) -> Option<Region> {
    let mut columns = line.splitn(6, ' ');
    let (start, end) = columns.next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let flags = columns.next()?.bytes().zip([(b'r', 4), (b'w', 2), (b'x', 1), (b's', 128)]);
    Some(Region {
        start,
        size: end.checked_sub(start)?,
        protection: flags.filter(|(found, flag)| *found == flag.0).map(|(_, flag)| flag.1).sum(),
        file: columns.nth(3).unwrap_or_default().trim_start().into(),
        ..Region::default()
    })
}

/// Looked up when needed, since musl and older versions of glibc lack these functions.
fn c_function(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name ends in a nul, and the default handle is always valid.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
        .filter(|symbol| !symbol.is_null())
}

pub(crate) fn malloc_bytes() -> Option<u64> {
    #[repr(C)]
    struct MallInfo2([usize; 10]);
    const IN_MAPPED_BLOCKS: usize = 4;
    const IN_HEAP_BLOCKS: usize = 7;

    let function = c_function(c"mallinfo2")?;
    // SAFETY: glibc's `mallinfo2` takes nothing, and returns a struct of ten `size_t`.
    let MallInfo2(info) =
        unsafe { mem::transmute::<*mut c_void, extern "C" fn() -> MallInfo2>(function)() };
    Some((info[IN_MAPPED_BLOCKS] + info[IN_HEAP_BLOCKS]) as u64)
}

/// Keeps glibc from holding much more than is in use. Left alone it has eight heaps for each core, and
/// each keeps its own free blocks, of up to 32 MB.
pub(crate) fn keep_heap_compact() {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;
    /// A piece of a trace is smaller, and is faster to make in memory that has been used before.
    const LARGE_BYTES: c_int = 4 << 20;

    if let Some(function) = c_function(c"mallopt") {
        // SAFETY: that is `mallopt`'s signature, and it takes the allocator's lock.
        let set = unsafe {
            mem::transmute::<*mut c_void, extern "C" fn(c_int, c_int) -> c_int>(function)
        };
        set(M_ARENA_MAX, 2);
        set(M_MMAP_THRESHOLD, LARGE_BYTES);
        set(M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
    }
}

/// Gives the heap's free pages back to the system.
pub(crate) fn trim_heap() {
    if let Some(function) = c_function(c"malloc_trim") {
        // SAFETY: that is `malloc_trim`'s signature, and it may be called at any time.
        unsafe { mem::transmute::<*mut c_void, extern "C" fn(usize) -> c_int>(function)(0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smaps_with_odd_file_names() {
        let smaps = "1000-3000 r-xs 00000000 fe:00 12     /a b: 1 kB\nSize: 8 kB\nPss:  4 kB\n\
                     Pss_Dirty: 1 kB\nVmFlags: rd ex\n3000-4000 ---p 00000000 00:00 0 \nSwap: 2 kB\n";
        let file = "/a b: 1 kB".into();
        let mapped = Region {
            start: 0x1000,
            size: 0x2000,
            protection: 133,
            file,
            proportional: 4096,
            ..Region::default()
        };
        let anonymous = Region { start: 0x3000, size: 0x1000, swapped: 2048, ..Region::default() };
        assert_eq!(parse_smaps(smaps), [mapped, anonymous]);
    }
}
