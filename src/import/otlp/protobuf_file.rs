//! A file of OTLP's protobuf: requests end to end, or each after its length as the Collector's
//! file exporter writes them.

use std::io;

use prost::Message;

use super::{lists::MessageList, other_signals, pending::Pending};
use crate::{
    import::{
        Bytes, Intake, ReadError,
        input::PlainInput,
        protobuf::{self, Field, FieldReader},
    },
    schema::wire::{PeekedField, peek_fields},
};

/// A request has resources, a resource has scopes, and a scope has spans. In the last two, the
/// first field describes the message and the second is its list.
const REQUEST_RESOURCES: u32 = MessageList::Resources.field_number();
const DESCRIPTION: u32 = 1;
const LIST: u32 = MessageList::Spans.field_number();
const SCHEMA_URL: u32 = 3;
pub(super) const LENGTH_BYTES: usize = 4;
/// The tag of a first field that is a whole number, such as a pid.
const NUMBER_TAG: u8 = 1 << 3;

pub(in crate::import) fn recognise(input: &PlainInput) -> bool {
    is_request(&input.head) || has_lengths(&input.head)
}

fn has_lengths(head: &[u8]) -> bool {
    head.split_first_chunk::<LENGTH_BYTES>()
        .is_some_and(|(_, request)| !is_request(head) && is_request(request))
}

/// A Perfetto trace begins in the same way, but it has numbers where OTLP has messages: in its
/// packets, or else in their lists of processes or of the kernel's events.
fn is_request(head: &[u8]) -> bool {
    let resource = match peek_fields(head, 1).as_deref() {
        Some(&[(REQUEST_RESOURCES, Some(resource))]) => resource,
        _ => return false,
    };
    let is_plausible = |field: &PeekedField| match *field {
        (DESCRIPTION | LIST, Some(message)) => {
            let first_field = peek_fields(message, 1);
            match first_field.as_deref() {
                Some([]) => true,
                Some([(DESCRIPTION | LIST, Some(inner))]) => inner.first() != Some(&NUMBER_TAG),
                _ => false,
            }
        }
        (number, content) => number == SCHEMA_URL && content.is_some(),
    };
    peek_fields(resource, 2)
        .is_some_and(|fields| !fields.is_empty() && fields.iter().all(is_plausible))
}

pub(in crate::import) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    intake.facts.clock.unix_offset_ns = Some(0);
    let has_lengths = has_lengths(&input.head);
    let mut reader =
        OtlpFileReader { fields: FieldReader::new(input.bytes), content: Vec::new(), intake };
    let outcome = if has_lengths { reader.requests_with_lengths() } else { reader.request(None) };
    if let Err(error) = outcome {
        reader.intake.tally.cut(reader.fields.offset, error);
    }
    Ok(())
}

struct OtlpFileReader<'a, 'b> {
    fields: FieldReader<Bytes<'a>>,
    content: Vec<u8>,
    intake: &'b mut Intake,
}

impl OtlpFileReader<'_, '_> {
    fn requests_with_lengths(&mut self) -> io::Result<()> {
        while !self.fields.is_at_end()? {
            let mut length = [0; LENGTH_BYTES];
            self.fields.read_exact(&mut length)?;
            self.request(Some(self.fields.offset + u64::from(u32::from_be_bytes(length))))?;
        }
        Ok(())
    }

    fn request(&mut self, end: Option<u64>) -> io::Result<()> {
        while let Some(field) = self.fields.next_field(end)? {
            if field.number != REQUEST_RESOURCES {
                return Err(protobuf::damaged());
            }
            let mut pending = Pending::default();
            let outcome = self.resource(field.end, &mut pending);
            pending.flush(self.intake);
            outcome?;
        }
        Ok(())
    }

    fn resource(&mut self, end: u64, pending: &mut Pending) -> io::Result<()> {
        while let Some(field) = self.fields.next_field(Some(end))? {
            match field.number {
                DESCRIPTION => pending.resource = self.decode(field)?.unwrap_or_default(),
                LIST => self.scope(field.end, pending)?,
                _ => self.skip_schema_url(field)?,
            }
        }
        Ok(())
    }

    fn scope(&mut self, end: u64, pending: &mut Pending) -> io::Result<()> {
        pending.begin_scope();
        while let Some(field) = self.fields.next_field(Some(end))? {
            match field.number {
                DESCRIPTION => pending.set_scope(self.decode(field)?.unwrap_or_default()),
                LIST => {
                    self.fields.read_content(field, &mut self.content)?;
                    if !other_signals::is_log_or_metric(&self.content)
                        && let Some(span) = self.decode_content(field)
                    {
                        pending.add_span(field.offset, span, self.intake);
                    }
                }
                _ => self.skip_schema_url(field)?,
            }
        }
        Ok(())
    }

    /// Any other field may be a list of spans whose tag was damaged.
    fn skip_schema_url(&mut self, field: Field) -> io::Result<()> {
        if field.number != SCHEMA_URL {
            self.intake.tally.reject(field.offset, "it is in a field that OTLP does not have");
        }
        self.fields.skip_content(field)
    }

    fn decode<T: Message + Default>(&mut self, field: Field) -> io::Result<Option<T>> {
        self.fields.read_content(field, &mut self.content)?;
        Ok(self.decode_content(field))
    }

    /// A message that is not a `T` is counted as left out.
    fn decode_content<T: Message + Default>(&mut self, field: Field) -> Option<T> {
        let decoded = T::decode(&self.content[..]);
        decoded.inspect_err(|error| self.intake.tally.reject(field.offset, error)).ok()
    }
}
