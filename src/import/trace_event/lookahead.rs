//! Reads and tokenises a text ahead of the scanner, which runs on another thread.
//!
//! Only the scanner can tell where an event begins, so this tries each `{` that is outside the
//! objects it has found. A wrong guess does no harm: what is found depends only on the bytes at
//! that offset, and the scanner tokenises an object itself if nothing was found there.

use std::{
    cmp::Ordering,
    io::{self, Cursor, Read},
    sync::mpsc::{self, Receiver, SyncSender},
};

use super::{
    members::{Members, Tokeniser},
    places::{OtherMember, Places},
};
use crate::{bounded::pipeline, import::Bytes};

const BLOCK_BYTES: usize = 256 << 10;
const QUEUED_BLOCKS: usize = 2;
/// The scanner's cursor holds up to two blocks beside those in the queue.
const QUEUED_OBJECT_LISTS: usize = QUEUED_BLOCKS + 3;
/// Each wrong guess may cost a pass over the block. A text that invites many is left to the scanner.
const MAX_WRONG_GUESSES: usize = 8;

/// The objects with a `ph` that lie whole in one block.
#[derive(Default)]
struct BlockObjects {
    /// Each with its offset in the whole text.
    objects: Vec<(u64, Places)>,
    other_members: Vec<OtherMember>,
    /// How many of the objects the scanner has gone past.
    passed_count: usize,
}

/// What has been found, on the scanner's thread.
struct Lookahead {
    later_objects: Receiver<BlockObjects>,
    found: BlockObjects,
}

/// Reads `text` on this thread, while `scan` is given the same text on another.
pub(super) fn run<R: Send>(
    text: Bytes,
    scan: impl FnOnce(Bytes, &mut dyn Tokeniser) -> R + Send,
) -> io::Result<R> {
    let (block_sender, blocks) = mpsc::sync_channel(QUEUED_BLOCKS);
    let (objects_sender, later_objects) = mpsc::sync_channel(QUEUED_OBJECT_LISTS);
    let scan_blocks = move || {
        let text = Box::new(BlockReader { blocks, current: Cursor::default() });
        scan(text, &mut Lookahead { later_objects, found: BlockObjects::default() })
    };
    let read_blocks = move || send_blocks(text, block_sender, objects_sender);
    let ((), result) = pipeline::in_parallel(read_blocks, scan_blocks)?;
    Ok(result)
}

fn send_blocks(
    mut text: Bytes,
    blocks: SyncSender<io::Result<Vec<u8>>>,
    found: SyncSender<BlockObjects>,
) {
    let mut offset = 0;
    loop {
        let mut block = Vec::with_capacity(BLOCK_BYTES);
        let outcome = text.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block);
        // The scanner takes no objects while it passes over a long value, and must not be waited for.
        _ = found.try_send(find_objects(offset, &block));
        offset += block.len() as u64;
        let is_wanted = blocks.send(Ok(block)).is_ok();
        match outcome {
            Ok(BLOCK_BYTES) if is_wanted => {}
            Ok(_) => return,
            Err(error) => {
                _ = blocks.send(Err(error));
                return;
            }
        }
    }
}

fn find_objects(block_offset: u64, block: &[u8]) -> BlockObjects {
    let mut found = BlockObjects::default();
    let mut wrong_guesses = 0;
    let mut at = 0;
    while wrong_guesses < MAX_WRONG_GUESSES
        && let Some(gap) = block[at..].iter().position(|&byte| byte == b'{')
    {
        let start = at + gap;
        match Places::find(&block[start..], &mut found.other_members) {
            Some(places) => {
                at = start + places.len;
                if !places.ph.is_empty() {
                    found.objects.push((block_offset + start as u64, places));
                }
            }
            None => {
                at = start + 1;
                wrong_guesses += 1;
            }
        }
    }
    found
}

impl Tokeniser for Lookahead {
    fn members_at<'a>(&mut self, offset: u64, rest: &'a [u8]) -> Option<Members<'a>> {
        self.found_members(offset, rest).or_else(|| Members::parse(rest))
    }
}

impl Lookahead {
    /// Reads the object at the start of `rest`, if one was found at that offset.
    #[inline]
    fn found_members<'a>(&mut self, offset: u64, rest: &'a [u8]) -> Option<Members<'a>> {
        loop {
            let Some((start, places)) = self.found.objects.get(self.found.passed_count) else {
                self.found = self.later_objects.try_recv().ok()?;
                continue;
            };
            match start.cmp(&offset) {
                Ordering::Less => self.found.passed_count += 1,
                Ordering::Equal => {
                    return Members::with_places(rest, places, &self.found.other_members);
                }
                Ordering::Greater => return None,
            }
        }
    }
}

struct BlockReader {
    blocks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for BlockReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64
            && let Ok(block) = self.blocks.recv()
        {
            self.current = Cursor::new(block?);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Events with braces in their strings and objects in their arguments, and some that are broken.
    fn misleading_text() -> String {
        let event = |index: usize| match index % 1000 {
            0 => format!(r#"{{"ph":"i","name":"broken {index}","args":{{"ph":"B"}}"#),
            1 => format!(r#"{{"ph":"i","name":"}}{{\"ph\":{index}}}","dur":null}}"#),
            _ => format!(r#"{{"ph":"X","ts":{index},"s":"é","args":{{"ph":"E","id":{index}}}}}"#),
        };
        (0..30_000).map(event).collect::<Vec<_>>().join(",\n")
    }

    fn described(members: Option<Members>) -> Option<String> {
        let members = members?;
        let values = [members.ph, members.name, members.ts, members.dur, members.args];
        let others = [members.other("s"), members.other("id"), Some(members.json)];
        let texts = values.into_iter().chain(others).map(|value| value.map(|json| json.0));
        Some(format!("{:?}", texts.collect::<Vec<_>>()))
    }

    #[test]
    fn every_offset_gives_what_tokenising_on_demand_gives() {
        let text = misleading_text();
        assert!(text.len() > QUEUED_OBJECT_LISTS * BLOCK_BYTES);
        let scan = |mut bytes: Bytes, tokeniser: &mut dyn Tokeniser| {
            let mut read_bytes = Vec::new();
            for (offset, _) in text.match_indices('{') {
                // Like the scanner, this reads somewhat ahead of the object that it asks for.
                if read_bytes.len() < offset + 100 {
                    bytes.by_ref().take(10_000).read_to_end(&mut read_bytes).unwrap();
                }
                let rest = &read_bytes[offset..];
                let members = tokeniser.members_at(offset as u64, rest);
                assert_eq!(described(members), described(Members::parse(rest)), "at {offset}");
            }
            bytes.read_to_end(&mut read_bytes).unwrap();
            read_bytes
        };
        assert!(run(Box::new(text.as_bytes()), scan).unwrap() == text.as_bytes());
    }

    #[test]
    fn the_events_of_a_document_are_found_after_a_block_that_begins_inside_one() {
        let block = br#"1}},{"ph":"B","args":{"ph":1}},{"no":"event"},{"ph":"E"},{"ph":"#;
        let found = find_objects(100, block);
        let offsets: Vec<_> = found.objects.iter().map(|(offset, _)| *offset).collect();
        assert_eq!(offsets, [104, 146]);
    }

    #[test]
    fn a_scanner_that_asks_for_no_objects_gets_all_the_text_and_then_its_error() {
        struct Failing;
        impl Read for Failing {
            fn read(&mut self, _buffer: &mut [u8]) -> io::Result<usize> {
                Err(io::Error::other("the disk is gone"))
            }
        }
        for len in [0, 1, BLOCK_BYTES, 3 * QUEUED_OBJECT_LISTS * BLOCK_BYTES + 1] {
            let text = io::repeat(b' ').take(len as u64).chain(Failing);
            let scan = |mut bytes: Bytes, _: &mut dyn Tokeniser| {
                let mut read_bytes = Vec::new();
                let error = bytes.read_to_end(&mut read_bytes).unwrap_err();
                (read_bytes.len(), error.to_string())
            };
            assert_eq!(run(Box::new(text), scan).unwrap(), (len, "the disk is gone".to_owned()));
        }
    }

    #[test]
    fn reading_ends_when_the_scanner_does() {
        let endless_text = Box::new(io::repeat(b'{'));
        assert_eq!(run(endless_text, |_, _| "done").unwrap(), "done");
    }
}
