//! The instants that writers add, in the category of metadata.

pub(crate) const NOTICE: &str = "notice";
pub(crate) const DATA_LOSS: &str = "data_loss";

/// The arguments of a [`DATA_LOSS`].
pub(crate) mod loss_keys {
    pub const CAUSE: &str = "cause";
    pub const CATEGORY: &str = "category";
    pub const COUNT: &str = "count";
    pub const PID: &str = "pid";
}

/// These four are there only to give the Performance panel its range of time.
pub(crate) const RECORDING_STARTED: &str = "recording_started";
pub(crate) const RECORDING_ENDED: &str = "recording_ended";
pub(crate) const FIRST_SAMPLE: &str = "first_sample";
pub(crate) const LAST_SAMPLE: &str = "last_sample";
