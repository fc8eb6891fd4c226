//! A process's machine code: which file each address is in, and how to find its caller.

mod address_space;
mod binary;
mod cpython;
mod debug_file;
mod functions;
mod go_sections;
mod go_table;
#[cfg(target_arch = "x86_64")]
mod goroutine;
#[cfg(target_arch = "x86_64")]
mod instructions;
#[cfg(target_arch = "x86_64")]
mod lost_frame_pointer;
mod unwind;

pub(super) use self::{
    address_space::AddressSpace,
    binary::{Binary, Contents, open_regular},
    unwind::{CodeAddress, REGISTER_MASK, StackWalker},
};
