//! Writes a table in formats that hold a part of a trace, for tools that are not trace viewers.

mod parquet;
mod pprof;
mod stacks;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use crate::{analysis::select::SelectError, table::Table};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Export {
    Parquet,
    Pprof,
    Folded,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ExportError {
    #[error("the trace has no spans")]
    NoSpans,
    #[error("the trace has no samples; record it with --sample")]
    NoSamples,
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error(transparent)]
    Parquet(#[from] ::parquet::errors::ParquetError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T = ()> = std::result::Result<T, ExportError>;

impl Export {
    pub const EXTENSIONS: &str = ".parquet, .pprof or .folded";

    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "parquet" => Some(Self::Parquet),
            "pprof" => Some(Self::Pprof),
            "folded" => Some(Self::Folded),
            _ => None,
        }
    }

    /// Returns how many spans or stacks it has written.
    pub fn write(self, table: &Table, mut out: impl Write + Send) -> Result<usize> {
        let count = match self {
            Self::Parquet if !table.rows().iter().any(|row| row.kind.has_duration()) => {
                Err(ExportError::NoSpans)
            }
            Self::Pprof if table.has_heaps() => pprof::write(table, &mut out),
            Self::Pprof | Self::Folded if !table.has_samples() => Err(ExportError::NoSamples),
            Self::Parquet => parquet::write(table, &mut out),
            Self::Pprof => pprof::write(table, &mut out),
            Self::Folded => stacks::write_folded(table, &mut out),
        }?;
        out.flush()?;
        Ok(count)
    }

    /// Whether an export may take this file's place. Parquet holds all sorts of data, so it must have our columns.
    pub fn may_replace(self, file: &File) -> io::Result<bool> {
        const HEAD_BYTES: u64 = 1 << 20;
        let mut head = Vec::new();
        file.take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(match self {
            // As `mktemp` makes it.
            _ if head.is_empty() => true,
            Self::Parquet => parquet::has_our_columns(file),
            Self::Pprof => pprof::begins_profile(&head),
            Self::Folded => String::from_utf8_lossy(&head).lines().next().is_some_and(|line| {
                line.rsplit_once(' ').is_some_and(|(_, weight)| weight.parse::<u64>().is_ok())
            }),
        })
    }
}
