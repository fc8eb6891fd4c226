//! Sorts any number of values in bounded memory, through a temporary file.
//!
//! Values are kept encoded, each under a key of `N` words. Equal keys come out in any order.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
    sync::Arc,
    thread::{self, JoinHandle},
};

use serde::{Deserialize, Serialize};

use super::spill_file::in_temporary_folder;
use crate::event::packed;

const RUN_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// Values that fit in memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryBatch<const N: usize> {
    index: Vec<([u64; N], Range<usize>)>,
    encoded: Vec<u8>,
}

impl<const N: usize> MemoryBatch<N> {
    #[inline]
    pub fn push(&mut self, key: [u64; N], value: &impl Serialize) {
        let start = self.encoded.len();
        packed::append(value, &mut self.encoded);
        self.index.push((key, start..self.encoded.len()));
    }

    pub fn append(&mut self, other: &Self) {
        let offset = self.encoded.len();
        self.encoded.extend_from_slice(&other.encoded);
        for (key, range) in &other.index {
            self.index.push((*key, offset + range.start..offset + range.end));
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.index[..]) + self.encoded.len()
    }

    pub fn sort(&mut self) {
        self.index.sort_unstable_by_key(|(key, _)| *key);
    }

    /// `T` must be the type that was pushed.
    pub fn values<'a, T: Deserialize<'a>>(&'a self) -> impl Iterator<Item = T> {
        let encoded = self.index.iter().map(|(_, range)| &self.encoded[range.clone()]);
        encoded.filter_map(|bytes| postcard::from_bytes(bytes).ok())
    }
}

/// Values gather in a batch in memory. A full batch is sorted, and appended to a temporary file as one
/// run, and the runs are merged as they are read. At most two batches exist at a time, one being filled
/// and one being written, and a sorter that never fills its first touches no file.
pub(crate) struct Sorter<const N: usize> {
    run_bytes: usize,
    batch: MemoryBatch<N>,
    count: u64,
    /// The thread that is writing the last run. An error stays here until the end.
    writer: Option<io::Result<JoinHandle<io::Result<SpilledRuns<N>>>>>,
}

/// The sorted stretches of a temporary file.
struct SpilledRuns<const N: usize> {
    file: File,
    ranges: Vec<Range<u64>>,
    /// The memory of the last run, to be used again.
    emptied: MemoryBatch<N>,
}

impl<const N: usize> Default for Sorter<N> {
    fn default() -> Self {
        Self { run_bytes: RUN_BYTES, batch: MemoryBatch::default(), count: 0, writer: None }
    }
}

impl<const N: usize> Sorter<N> {
    /// If the temporary file fails, [`finish`](Self::finish) says so.
    #[inline]
    pub fn push(&mut self, key: [u64; N], value: &impl Serialize) {
        self.batch.push(key, value);
        self.count += 1;
        if self.batch.bytes() >= self.run_bytes {
            self.spill();
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The run is sorted and written on another thread, while the next one is being filled.
    fn spill(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        self.writer = Some(self.wait_for_writer().and_then(|mut runs| {
            self.batch = std::mem::take(&mut runs.emptied);
            thread::Builder::new().spawn(|| runs.write(batch))
        }));
    }

    fn wait_for_writer(&mut self) -> io::Result<SpilledRuns<N>> {
        match self.writer.take() {
            Some(writer) => writer?.join().map_err(|_| io::Error::other("the writer failed"))?,
            None => {
                let file = tempfile::tempfile()?;
                Ok(SpilledRuns { file, ranges: Vec::new(), emptied: MemoryBatch::default() })
            }
        }
    }

    pub fn finish(mut self) -> io::Result<Sorted<N>> {
        if self.writer.is_none() {
            self.batch.sort();
            return Ok(Sorted(SortedValues::Memory { batch: self.batch, next: 0 }));
        }
        let runs = self.wait_for_writer().and_then(|runs| runs.write(self.batch));
        let merge = runs
            .and_then(|runs| Merge::new(Arc::new(runs.file), runs.ranges))
            .map_err(in_temporary_folder)?;
        Ok(Sorted(SortedValues::Disk(merge)))
    }
}

impl<const N: usize> SpilledRuns<N> {
    fn write(mut self, mut batch: MemoryBatch<N>) -> io::Result<Self> {
        batch.sort();
        let start = self.file.stream_position()?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, self.file);
        for (key, range) in batch.index.drain(..) {
            out.write_all(bytemuck::cast_slice(&key))?;
            out.write_all(&u32::try_from(range.len()).map_err(io::Error::other)?.to_ne_bytes())?;
            out.write_all(&batch.encoded[range])?;
        }
        self.file = out.into_inner()?;
        self.ranges.push(start..self.file.stream_position()?);
        batch.encoded.clear();
        self.emptied = batch;
        Ok(self)
    }
}

/// A sorter's values, from the least key up.
pub(crate) struct Sorted<const N: usize>(SortedValues<N>);

enum SortedValues<const N: usize> {
    Memory { batch: MemoryBatch<N>, next: usize },
    Disk(Merge<N>),
}

impl<const N: usize> Sorted<N> {
    /// Goes back to the first value.
    pub fn rewind(&mut self) -> io::Result<()> {
        match &mut self.0 {
            SortedValues::Memory { next, .. } => *next = 0,
            SortedValues::Disk(merge) => {
                *merge = Merge::new(merge.file.clone(), merge.ranges.clone())?
            }
        }
        Ok(())
    }

    /// `T` must be the type that was pushed.
    #[inline]
    pub fn next<'a, T: Deserialize<'a>>(&'a mut self) -> io::Result<Option<([u64; N], T)>> {
        let found = match &mut self.0 {
            SortedValues::Memory { batch, next } => batch.index.get(*next).map(|(key, range)| {
                *next += 1;
                (*key, &batch.encoded[range.clone()])
            }),
            SortedValues::Disk(merge) => merge.next()?,
        };
        let Some((key, encoded)) = found else { return Ok(None) };
        Ok(Some((key, postcard::from_bytes(encoded).map_err(io::Error::other)?)))
    }
}

struct Merge<const N: usize> {
    file: Arc<File>,
    ranges: Vec<Range<u64>>,
    runs: Vec<BufReader<FileRange>>,
    /// The next key of each run that has one, with the run's index.
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
    encoded: Vec<u8>,
}

impl<const N: usize> Merge<N> {
    fn new(file: Arc<File>, ranges: Vec<Range<u64>>) -> io::Result<Self> {
        let mut runs = Vec::new();
        let mut heads = BinaryHeap::new();
        for (index, range) in ranges.iter().cloned().enumerate() {
            let file = file.clone();
            let mut run = BufReader::with_capacity(BUFFER_BYTES, FileRange { file, range });
            heads.extend(read_key(&mut run)?.map(|key| Reverse((key, index))));
            runs.push(run);
        }
        Ok(Self { file, ranges, runs, heads, encoded: Vec::new() })
    }

    fn next(&mut self) -> io::Result<Option<([u64; N], &[u8])>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((key, index)) = *head;
        let run = &mut self.runs[index];
        let mut len = [0; 4];
        run.read_exact(&mut len)?;
        self.encoded.resize(u32::from_ne_bytes(len) as usize, 0);
        run.read_exact(&mut self.encoded)?;
        match read_key(run)? {
            Some(next_key) => *head = Reverse((next_key, index)),
            None => _ = PeekMut::pop(head),
        }
        Ok(Some((key, &self.encoded)))
    }
}

fn read_key<const N: usize>(run: &mut impl BufRead) -> io::Result<Option<[u64; N]>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut key = [0; N];
    run.read_exact(bytemuck::cast_slice_mut(&mut key))?;
    Ok(Some(key))
}

struct FileRange {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.range.start))?;
        let len = file.take(self.range.end - self.range.start).read(buffer)?;
        self.range.start += len as u64;
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn values_come_out_sorted_however_often_it_spills(
            values: Vec<(u8, String)>,
            run_bytes in 1..5000usize,
        ) {
            let keyed = (0..).zip(values).map(|(order, (key, text))| ([key.into(), order], text));
            let mut expected: Vec<_> = keyed.collect();
            let mut sorter = Sorter { run_bytes, ..Sorter::default() };
            for (key, text) in &expected {
                sorter.push(*key, text);
            }
            expected.sort();
            let mut sorted = sorter.finish().unwrap();
            for _ in 0..2 {
                let found: Vec<_> = std::iter::from_fn(|| sorted.next::<String>().unwrap()).collect();
                prop_assert_eq!(&found, &expected);
                sorted.rewind().unwrap();
            }
        }
    }
}
