//! Sorts any number of items in bounded memory, through a temporary file.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use super::item::{Item, Items};

const RUN_BYTES: usize = 24 << 20;
const BUFFER_BYTES: usize = 128 << 10;

pub(crate) struct Sorter {
    run_bytes: usize,
    items: Items,
    file: Option<File>,
    /// The sorted stretches of the file.
    runs: Vec<Range<u64>>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self { run_bytes: RUN_BYTES, items: Items::default(), file: None, runs: Vec::new() }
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

    fn spill(&mut self) -> io::Result<()> {
        self.write_run().map_err(|error| {
            let folder = std::env::temp_dir();
            let advice = "set TMPDIR to a folder with room";
            io::Error::other(format!("cannot sort in {}: {error}; {advice}", folder.display()))
        })
    }

    fn write_run(&mut self) -> io::Result<()> {
        let run = self.spilled_bytes()..self.bytes();
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, self.file.insert(file));
        for (item, args) in self.items.sorted() {
            out.write_all(bytemuck::cast_slice(&item.encode(args.len())))?;
            out.write_all(bytemuck::cast_slice(args))?;
        }
        self.runs.push(run);
        self.items.clear();
        out.flush()
    }

    pub fn drain(mut self, mut take: impl FnMut(Item, &[u64]) -> io::Result<()>) -> io::Result<()> {
        if self.file.is_some() {
            self.spill()?;
            self.items = Items::default();
        }
        let Some(file) = &self.file else {
            return self.items.sorted().try_for_each(|(item, args)| take(item, args));
        };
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
