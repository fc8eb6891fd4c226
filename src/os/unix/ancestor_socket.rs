use std::{io, os::unix::process::parent_id};

use crate::os::socket::Stream;

pub(super) fn own_parent() -> Option<u32> {
    Some(parent_id())
}

#[cfg(not(target_vendor = "apple"))]
pub(super) fn parent_of(pid: u32) -> Option<u32> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The state and the parent follow the name, which may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// Unlike the long form of this information, the short one can be had of any user's process.
#[cfg(target_vendor = "apple")]
pub(super) fn parent_of(pid: u32) -> Option<u32> {
    let size = size_of::<libc::proc_bsdshortinfo>() as i32;
    // SAFETY: The structure has only integers, and the call writes no more than the size that it is given.
    unsafe {
        let mut info: libc::proc_bsdshortinfo = std::mem::zeroed();
        let written = libc::proc_pidinfo(
            pid.cast_signed(),
            libc::PROC_PIDT_SHORTBSDINFO,
            0,
            (&raw mut info).cast(),
            size,
        );
        (written == size).then_some(info.pbsi_ppid)
    }
}

cfg_select! {
    // An abstract address, which no one can delete.
    linux_back_end => {
        use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

        /// It has the PID namespace too, since containers may share a network.
        pub(in crate::os) fn address(launcher: u32) -> io::Result<SocketAddrUnix> {
            let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
            let name = format!("cdp-trace/{}/{launcher}", namespace.display());
            Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
        }

        pub(super) fn connect(address: &SocketAddrUnix) -> io::Result<Stream> {
            // Anyone can take the address, and must not be able to make us wait.
            let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
            let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            rustix::net::connect(&socket, address)?;
            let stream = Stream::from(socket);
            stream.set_nonblocking(false)?;
            Ok(stream)
        }
    }
    _ => {
        use std::path::{Path, PathBuf};

        pub(in crate::os) fn address(launcher: u32) -> io::Result<PathBuf> {
            Ok(format!("/tmp/cdp-trace-launcher-{launcher}").into())
        }

        /// macOS refuses at once if the backlog is full.
        pub(super) fn connect(address: &Path) -> io::Result<Stream> {
            Stream::connect(address)
        }
    }
}
