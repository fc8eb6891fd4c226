//! Sorts any number of items in bounded memory, through a temporary file.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
    thread::{self, JoinHandle},
};

use super::item::{Item, Items};

const RUN_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Sorter {
    run_bytes: usize,
    items: Items,
    /// It gives back the file, and the room that its items took.
    writer: Option<JoinHandle<io::Result<(File, Items)>>>,
    /// The sorted stretches of the file.
    runs: Vec<Range<u64>>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self { run_bytes: RUN_BYTES, items: Items::default(), writer: None, runs: Vec::new() }
    }
}

impl Sorter {
    pub fn push(&mut self, item: &Item, args: &[u64]) -> io::Result<()> {
        self.items.push(item, args);
        if self.items.bytes() >= self.run_bytes { self.spill() } else { Ok(()) }
    }

    pub fn bytes(&self) -> u64 {
        self.spilled_bytes() + self.items.bytes() as u64
    }

    fn spilled_bytes(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.end)
    }

    /// The run is sorted and written on another thread, while the next is being read.
    fn spill(&mut self) -> io::Result<()> {
        let (file, emptied) = self.finish_writing()?;
        self.runs.push(self.spilled_bytes()..self.bytes());
        let items = std::mem::replace(&mut self.items, emptied);
        self.writer = Some(thread::Builder::new().spawn(|| write_run(file, items))?);
        Ok(())
    }

    fn finish_writing(&mut self) -> io::Result<(File, Items)> {
        let outcome = match self.writer.take() {
            Some(writer) => writer.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())),
            None => tempfile::tempfile().map(|file| (file, Items::default())),
        };
        outcome.map_err(|error| {
            let folder = std::env::temp_dir();
            let advice = "set TMPDIR to a folder with room";
            io::Error::other(format!("cannot sort in {}: {error}; {advice}", folder.display()))
        })
    }

    pub fn drain(mut self, mut take: impl FnMut(Item, &[u64]) -> io::Result<()>) -> io::Result<()> {
        if self.runs.is_empty() {
            return self.items.sorted().try_for_each(|(item, args)| take(item, args));
        }
        self.spill()?;
        self.items = Items::default();
        let file = self.finish_writing()?.0;
        let file = &file;
        let mut runs = Vec::from_iter(self.runs.into_iter().map(|range| Run {
            input: BufReader::with_capacity(BUFFER_BYTES, Stretch { file, range }),
            item: Item::default(),
            args: Vec::new(),
        }));
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.advance()?.then(|| Reverse((run.item.sort_key(), index))));
        }
        while let Some(Reverse((_, index))) = heads.pop() {
            let run = &mut runs[index];
            take(run.item, &run.args)?;
            heads.extend(run.advance()?.then(|| Reverse((run.item.sort_key(), index))));
        }
        Ok(())
    }
}

fn write_run(file: File, mut items: Items) -> io::Result<(File, Items)> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    for (item, args) in items.sorted() {
        out.write_all(bytemuck::cast_slice(&item.encode(args.len())))?;
        out.write_all(bytemuck::cast_slice(args))?;
    }
    items.clear();
    Ok((out.into_inner()?, items))
}

struct Run<'a> {
    input: BufReader<Stretch<'a>>,
    item: Item,
    args: Vec<u64>,
}

impl Run<'_> {
    /// Returns whether there was another item.
    fn advance(&mut self) -> io::Result<bool> {
        if self.input.buffer().is_empty() && self.input.get_ref().range.is_empty() {
            return Ok(false);
        }
        let mut head = [0; Item::WORDS];
        self.input.read_exact(bytemuck::cast_slice_mut(&mut head))?;
        let (item, arg_words) = Item::decode(&head);
        self.item = item;
        self.args.resize(arg_words, 0);
        self.input.read_exact(bytemuck::cast_slice_mut(&mut self.args)).map(|()| true)
    }
}

struct Stretch<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Read for Stretch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.range.start))?;
        let len = self.file.take(self.range.end - self.range.start).read(buffer)?;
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
        fn spilling_changes_nothing(spans: Vec<(i8, u8, Vec<u64>)>, run_bytes in 1..5000usize) {
            let (mut sorter, mut all) = (Sorter { run_bytes, ..Sorter::default() }, Items::default());
            for (order, (start, duration, args)) in (0..).zip(spans) {
                let (start_ns, duration_ns) = (start.into(), duration.into());
                let item = Item { start_ns, duration_ns, order, ..Item::default() };
                sorter.push(&item, &args).unwrap();
                all.push(&item, &args);
            }
            let mut merged = Items::default();
            sorter.drain(|item, args| {
                merged.push(&item, args);
                Ok(())
            }).unwrap();
            prop_assert!(merged.iter().eq(all.sorted()));
        }
    }
}
