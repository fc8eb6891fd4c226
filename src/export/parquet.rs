//! Spans as Parquet, with all that a query engine could not easily work out for itself.

use std::{fs::File, io::Write, sync::Arc};

use parquet::{
    basic::{Compression, ZstdLevel},
    data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type},
    file::{
        metadata::ParquetMetaDataReader,
        properties::WriterProperties,
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::parser::parse_message_type,
};

use super::Result;
use crate::{
    analysis::select::KeyValues,
    schema::json,
    table::{Row, Table},
};

/// [`write_group`] writes the columns in this order.
const SCHEMA: &str = "
    message span {
        required int64 id;
        optional int64 parent_id;
        required binary name (STRING);
        required binary category (STRING);
        required binary process (STRING);
        required binary thread (STRING);
        required binary file (STRING);
        optional binary test (STRING);
        optional binary route (STRING);
        required int64 start_ns;
        required int64 duration_ns;
        required int64 self_ns;
        required boolean unfinished;
        required binary args (STRING);
        required int64 since_start_ns;
        optional int64 time (TIMESTAMP(MICROS, true));
        required boolean complete;
    }";
const KEYS: [&str; 5] = ["process", "thread", "file", "test", "route"];
/// A group is held in memory while it is written.
const GROUP_SPANS: usize = 1 << 17;

/// Returns what it has written, in words.
pub(super) fn write(table: &Table, out: &mut (impl Write + Send)) -> Result<usize> {
    let keys = KEYS
        .iter()
        .map(|key| KeyValues::of(table, key))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    let mut file = SerializedFileWriter::new(
        out,
        Arc::new(parse_message_type(SCHEMA)?),
        Arc::new(properties.build()),
    )?;
    let mut spans =
        (0..table.rows().len()).filter(|&index| table.rows()[index].kind.has_duration()).peekable();
    let mut span_count = 0;
    while spans.peek().is_some() {
        let indexes: Vec<_> = spans.by_ref().take(GROUP_SPANS).collect();
        span_count += indexes.len();
        let mut group = RowGroup { writer: file.next_row_group()?, table, indexes: &indexes };
        write_group(&mut group, &keys)?;
        group.writer.close()?;
    }
    file.close()?;
    Ok(span_count)
}

fn write_group(group: &mut RowGroup<impl Write + Send>, keys: &[KeyValues]) -> Result {
    let table = group.table;
    let text = |text: &str| Some(ByteArray::from(text));
    group.column::<Int64Type>(|index, _| Some(index as i64))?;
    group.column::<Int64Type>(|_, row| Some(row.parent()? as i64))?;
    group.column::<ByteArrayType>(|_, row| text(table.name(row)))?;
    group.column::<ByteArrayType>(|_, row| text(&table.site(row).category))?;
    for values in keys {
        group.column::<ByteArrayType>(|index, _| text(values.get(index)?))?;
    }
    group.column::<Int64Type>(|_, row| Some(row.start_ns as i64))?;
    group.column::<Int64Type>(|_, row| Some(row.duration_ns as i64))?;
    group.column::<Int64Type>(|index, _| Some(table.self_ns(index) as i64))?;
    group.column::<BoolType>(|_, row| Some(row.is_unfinished()))?;
    group.column::<ByteArrayType>(|_, row| text(&json::arguments(table.arguments(row))))?;
    group.column::<Int64Type>(|_, row| Some(table.since_start_ns(row) as i64))?;
    group.column::<Int64Type>(|_, row| {
        Some((table.trace.clock.unix_ns(row.start_ns)? / 1000) as i64)
    })?;
    group.column::<BoolType>(|_, _| Some(table.trace.is_complete()))
}

struct RowGroup<'a, W: Write + Send> {
    writer: SerializedRowGroupWriter<'a, W>,
    table: &'a Table,
    indexes: &'a [usize],
}

impl<W: Write + Send> RowGroup<'_, W> {
    /// Writes the schema's next column. Only one that is optional may lack values.
    fn column<T: DataType>(&mut self, value_of: impl Fn(usize, &Row) -> Option<T::T>) -> Result {
        let (mut values, mut are_present) = (Vec::new(), Vec::new());
        for &index in self.indexes {
            let value = value_of(index, &self.table.rows()[index]);
            are_present.push(i16::from(value.is_some()));
            values.extend(value);
        }
        let mut column =
            self.writer.next_column()?.expect("the schema has each column that is written");
        column.typed::<T>().write_batch(&values, Some(&are_present), None)?;
        Ok(column.close()?)
    }
}

pub(super) fn has_our_columns(file: &File) -> bool {
    ParquetMetaDataReader::new().parse_and_finish(file).is_ok_and(|metadata| {
        let columns = metadata.file_metadata().schema_descr().columns();
        ["parent_id", "self_ns", "unfinished"]
            .iter()
            .all(|name| columns.iter().any(|it| it.name() == *name))
    })
}
