//! The Fuchsia trace format: ours, and the events of any other writer's.

mod events;
mod words;

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use foldhash::HashMap;

use self::words::{ProviderTables, Words, bits};
use super::{
    Intake, ReadError, Rejection, input::PlainInput, marks, names::ThreadIndex, stacks::FrameIndex,
};
use crate::{
    model::{Fields, Value},
    schema::{
        fxt::{MAGIC, blob_name, metadata, object, record},
        marks::{Marks, WeightMark},
    },
};

const MAX_PROVIDERS: usize = 1 << 12;
/// The most text that the tables of all providers may hold at once.
const MAX_TABLE_BYTES: usize = 64 << 20;
const MAX_BLOB_BYTES: usize = 64 << 20;

pub(super) fn recognise(input: &PlainInput) -> bool {
    input.head.starts_with(&MAGIC.to_le_bytes())
}

pub(super) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    let mut reader = FxtReader { intake, state: ReadingState::default() };
    let mut bytes = BufReader::with_capacity(128 << 10, input.bytes);
    let mut body = Vec::new();
    loop {
        // Most records lie whole in the buffer, and are read there.
        let mut buffered = bytes.buffer();
        while let Some((header, body)) = split_off_record(&mut buffered) {
            reader.read_record(header, body, 8 + body.len() as u64);
        }
        bytes.consume(bytes.buffer().len() - buffered.len());
        let offset = reader.state.offset;
        match next_record(&mut bytes, &mut body) {
            Ok(None) => break,
            Ok(Some((header, record_bytes))) => reader.read_record(header, &body, record_bytes),
            Err(error) => {
                let is_cut = error.kind() == ErrorKind::UnexpectedEof;
                let reason = if is_cut {
                    "the input ends inside a record".into()
                } else {
                    error.to_string()
                };
                reader.intake.tally.cut(offset, reason);
                break;
            }
        }
    }
    if let count @ 1.. = reader.state.other_records {
        intake
            .facts
            .notices
            .push(format!("Records that are not events, and are left out: {count}"));
    }
    Ok(())
}

/// Gives the header and the body of the first record, if it is of an ordinary size and all there.
#[inline]
fn split_off_record<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let header = u64::from_le_bytes(*bytes.first_chunk()?);
    let words = bits(header, 4..16) as usize;
    if words == 0 || bits(header, 0..4) == record::LARGE {
        return None;
    }
    Some((header, &bytes.split_off(..8 * words)?[8..]))
}

/// Gives a record's header and its size, and puts the rest in `body`. A large one is passed over.
fn next_record(bytes: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<Option<(u64, u64)>> {
    if bytes.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut header = [0; 8];
    bytes.read_exact(&mut header)?;
    let header = u64::from_le_bytes(header);
    let is_large = bits(header, 0..4) == record::LARGE;
    let words = bits(header, if is_large { 4..36 } else { 4..16 });
    let body_bytes =
        8 * words.checked_sub(1).ok_or_else(|| io::Error::other("a record has no size"))?;
    if !is_large {
        body.resize(body_bytes as usize, 0);
        bytes.read_exact(body)?;
    } else if io::copy(&mut bytes.take(body_bytes), &mut io::sink())? < body_bytes {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(Some((header, 8 + body_bytes)))
}

struct FxtReader<'a> {
    intake: &'a mut Intake,
    state: ReadingState,
}

/// By the index that marks give them.
type MarkedFrames = HashMap<u32, FrameIndex>;

#[derive(Default)]
struct ReadingState {
    offset: u64,
    /// The provider whose records these are, and its tables.
    provider: u64,
    tables: ProviderTables,
    other_tables: HashMap<u64, ProviderTables>,
    table_bytes: usize,
    /// The pieces so far of one of our blobs.
    blob: Vec<u8>,
    /// They belong to the next event or label.
    marks: Option<Box<Marks>>,
    /// The pid and the tid of the latest event, which the next most often shares, and their thread.
    latest_thread: Option<((u64, u64), ThreadIndex)>,
    frames: MarkedFrames,
    weight: Option<WeightMark>,
    fields: Fields,
    other_records: u64,
}

impl FxtReader<'_> {
    #[inline]
    fn read_record(&mut self, header: u64, body: &[u8], record_bytes: u64) {
        if let Err(reason) = self.record(header, Words(body)) {
            self.intake.tally.reject(self.state.offset, reason);
        }
        self.state.offset += record_bytes;
    }

    fn record(&mut self, header: u64, mut body: Words) -> Result<(), Rejection> {
        let state = &mut self.state;
        match bits(header, 0..4) {
            record::EVENT => self.event(header, body)?,
            record::METADATA => self.metadata(header)?,
            record::BLOB => self.blob(header, body)?,
            record::KERNEL_OBJECT => self.label(header, body)?,
            record::INITIALIZATION => state.tables.ticks_per_second = body.word()?.try_into().ok(),
            record::THREAD => {
                _ = state.tables.threads.insert(bits(header, 16..24), (body.word()?, body.word()?))
            }
            record::STRING => {
                let text = body.text(bits(header, 32..47))?;
                let index = bits(header, 16..31);
                state.table_bytes -=
                    state.tables.strings.remove(&index).map_or(0, |replaced| replaced.len());
                if state.table_bytes + text.len() > MAX_TABLE_BYTES {
                    return Err("the tables of strings are over the limit of 64 MiB".into());
                }
                if text.contains(char::REPLACEMENT_CHARACTER) {
                    self.intake.tally.warn_of_bad_text(state.offset);
                }
                state.table_bytes += text.len();
                state.tables.strings.insert(index, text.into());
            }
            kind if record::OTHER_KINDS.contains(&kind) => state.other_records += 1,
            _ => return Err("it is a record of no known type".into()),
        }
        Ok(())
    }

    fn metadata(&mut self, header: u64) -> Result<(), Rejection> {
        const BUFFER_FILLED_UP: u64 = 0;
        let state = &mut self.state;
        match bits(header, 16..20) {
            metadata::PROVIDER_INFO | metadata::PROVIDER_SECTION => {
                if state.other_tables.len() >= MAX_PROVIDERS {
                    return Err(format!(
                        "there are more than {MAX_PROVIDERS} providers, which is the limit"
                    )
                    .into());
                }
                state.other_tables.insert(state.provider, std::mem::take(&mut state.tables));
                state.provider = bits(header, 20..52);
                state.tables = state.other_tables.remove(&state.provider).unwrap_or_default();
            }
            metadata::PROVIDER_EVENT if bits(header, 52..56) == BUFFER_FILLED_UP => {
                self.intake.facts.note_upstream_losses(1, "A provider's buffer was full");
            }
            _ => {}
        }
        Ok(())
    }

    fn blob(&mut self, header: u64, mut body: Words) -> Result<(), Rejection> {
        let state = &mut self.state;
        let name = body.string(bits(header, 16..32), &state.tables)?;
        if ![blob_name::MORE, blob_name::MARKS, blob_name::MANIFEST].contains(&&*name) {
            state.other_records += 1;
            return Ok(());
        }
        if state.blob.len() > MAX_BLOB_BYTES {
            state.blob.clear();
            return Err("its marks are over the limit of 64 MiB".into());
        }
        state.blob.extend_from_slice(body.bytes(bits(header, 32..47))?);
        let outcome = match &*name {
            blob_name::MORE => return Ok(()),
            blob_name::MANIFEST => self.intake.add_manifest(&state.blob),
            _ => marks::read(&state.blob).map(|marks| state.marks = Some(marks)),
        };
        state.blob.clear();
        outcome
    }

    fn label(&mut self, header: u64, mut body: Words) -> Result<(), Rejection> {
        let state = &mut self.state;
        let marks = state.marks.take().unwrap_or_default();
        let id = body.word()?;
        let name = body.string(bits(header, 24..40), &state.tables)?;
        body.arguments(bits(header, 40..44), &state.tables, &mut state.fields)?;
        let process = Fields::find(state.fields.encoded(), "process");
        let label = match (bits(header, 16..24), process.and_then(Value::as_u64)) {
            (object::PROCESS, _) => {
                let main_thread = self.intake.names.numbered_thread(id, id)?;
                let label = &self.intake.names.process_of(main_thread).label;
                label.set_name(&name);
                label.set_note(&marks.note);
                label
            }
            (object::THREAD, Some(pid)) => {
                let thread = self.intake.names.numbered_thread(pid, id)?;
                self.intake.name_thread(thread, &name, marks.role)?;
                self.intake.names.thread_label(thread)
            }
            _ => return Ok(()),
        };
        if let Some(index) = marks.sort_index {
            label.set_sort_index(index);
        }
        Ok(())
    }
}
