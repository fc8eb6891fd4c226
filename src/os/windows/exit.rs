use std::{
    io,
    os::windows::{
        io::{AsRawHandle, OwnedHandle},
        process::ExitStatusExt,
    },
    process::ExitStatus,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::WAIT_OBJECT_0,
    System::Threading::{
        GetExitCodeProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
        WaitForSingleObject,
    },
};

use crate::os::handles::open_process;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct ExitWatch(pub(in crate::os) OwnedHandle);

impl ExitWatch {
    pub fn open(pid: u32) -> Option<Self> {
        open_process(pid, PROCESS_SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION).ok().map(Self)
    }

    pub fn status(&self) -> Option<ExitStatus> {
        let (process, mut code) = (self.0.as_raw_handle(), 0);
        // SAFETY: The handle is open, and the second call writes one integer.
        let is_known = unsafe {
            WaitForSingleObject(process, 0) == WAIT_OBJECT_0
                && GetExitCodeProcess(process, &mut code) != 0
        };
        is_known.then(|| ExitStatus::from_raw(code))
    }

    pub async fn ended(&self) -> io::Result<()> {
        while self.status().is_none() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}
