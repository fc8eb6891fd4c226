//! The names of the instants that writers add, in the category of metadata.

pub(crate) const NOTICE: &str = "notice";
pub(crate) const DATA_LOSS: &str = "data_loss";

/// These four are there only to give the Performance panel its range of time.
pub(crate) const RECORDING_STARTED: &str = "recording_started";
pub(crate) const RECORDING_ENDED: &str = "recording_ended";
pub(crate) const FIRST_SAMPLE: &str = "first_sample";
pub(crate) const LAST_SAMPLE: &str = "last_sample";
