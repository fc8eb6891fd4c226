//! A job is a set of processes, to which their children belong too.

use std::{
    io,
    os::windows::io::{AsRawHandle, OwnedHandle},
    ptr,
};

use windows_sys::Win32::System::{
    JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
        JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
        JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
        QueryInformationJobObject, SetInformationJobObject,
    },
    Threading::GetCurrentProcess,
};

use crate::os::handles::{check, own};

pub(super) struct Job(OwnedHandle);

impl Job {
    /// A program that asks to leave it still may, so that none fails for being in it.
    pub fn around_this_process(limits: u32) -> io::Result<Self> {
        let mut settings = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        settings.BasicLimitInformation.LimitFlags = limits | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        let (kind, size) = (JobObjectExtendedLimitInformation, size_of_val(&settings) as u32);
        // SAFETY: The first call opens a handle, and the second reads a structure of the kind and size that it is told.
        unsafe {
            let job = own(CreateJobObjectW(ptr::null(), ptr::null()))?;
            check(SetInformationJobObject(
                job.as_raw_handle(),
                kind,
                (&raw const settings).cast(),
                size,
            ))?;
            check(AssignProcessToJobObject(job.as_raw_handle(), GetCurrentProcess()))?;
            Ok(Self(job))
        }
    }

    /// How many processes it has ever had.
    pub fn process_count(&self) -> io::Result<u32> {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (kind, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: It writes a structure of the kind and size that it is told.
        check(unsafe {
            QueryInformationJobObject(
                self.0.as_raw_handle(),
                kind,
                (&raw mut counts).cast(),
                size,
                ptr::null_mut(),
            )
        })?;
        Ok(counts.TotalProcesses)
    }
}
