//! Reads a span of the archive back, each partition in its order.

use std::{iter, ops::Range};

use bytes::Bytes;
use itertools::{Either, Itertools};
use object_store::path::Path;
use onceward_engine::{Header, Time};
use onceward_runtime::Origin;
use parquet::{
    column::reader::{ColumnReaderImpl, get_typed_column_reader},
    data_type::{ByteArray, ByteArrayType, DataType, Int64Type},
    errors::{self, ParquetError},
    file::reader::{FileReader, RowGroupReader, SerializedFileReader},
};

use crate::{
    Place,
    name::{self, FileName},
    sheet::{ORIGIN, level},
};

/// Rows that are decoded at a time.
const CHUNK: usize = 256;

#[derive(Clone, Debug)]
pub struct Selection {
    pub topic: String,
    /// By Kafka timestamp.
    pub span: Range<Time>,
    pub partition: Option<i32>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Time,
    pub key: Option<Bytes>,
    pub headers: Vec<Header>,
    pub body: Option<Bytes>,
}

type Read = Result<Row, String>;

impl Place {
    /// Partitions are merged by time, so it holds one batch of each in memory, compressed.
    pub fn read<'a>(&'a self, selection: &'a Selection) -> Result<impl Iterator<Item = Read> + 'a, String> {
        let Selection { topic, span, partition } = selection;
        let is_in_span =
            |day: &name::Day| span.start / name::DAY <= Time::from(*day) && Time::from(*day) * name::DAY < span.end;
        let mut files = Vec::new();
        for day in self.days(topic)?.into_iter().filter(is_in_span) {
            let of_day = self.files(topic, day)?.into_iter().map(|(file, _)| file);
            files.extend(of_day.filter(|file| partition.is_none_or(|number| number == file.partition)));
        }
        files.sort();

        let partitions = files.chunk_by(|one, next| one.partition == next.partition).map(|files| {
            let batches = files.chunk_by(|one, next| (one.generation, one.start) == (next.generation, next.start));
            let rows = Vec::from_iter(batches.map(Vec::from)).into_iter().flat_map(move |days| {
                days.into_iter().map(|file| self.rows(topic, file)).kmerge_by(is_earlier(|row| row.offset))
            });
            rows.filter(|row| !row.as_ref().is_ok_and(|row| !span.contains(&row.timestamp)))
        });
        Ok(Vec::from_iter(partitions).into_iter().kmerge_by(is_earlier(|row| row.timestamp)))
    }

    fn rows(&self, topic: &str, file: FileName) -> impl Iterator<Item = Read> + use<> {
        let path = file.path(topic);
        let reader = match open(self, &path) {
            Ok(reader) => reader,
            Err(reason) => return Either::Left(iter::once(Err(reason))),
        };
        let (mut groups, mut columns) = (0..reader.num_row_groups(), None::<Columns>);
        let mut next_chunk = move || loop {
            match columns.as_mut().map(|columns| columns.chunk(file.partition)).transpose()? {
                Some(rows) if !rows.is_empty() => return Ok(Some(rows)),
                _ => {}
            }
            let Some(group) = groups.next() else { return Ok(None) };
            columns = Some(Columns::new(&*reader.get_row_group(group)?)?);
        };
        let chunks = iter::from_fn(move || next_chunk().map_err(|error| damaged(&path, error)).transpose());
        Either::Right(chunks.take_while_inclusive(Result::is_ok).flatten_ok())
    }
}

/// An error comes first.
fn is_earlier(by: fn(&Row) -> i64) -> impl Fn(&Read, &Read) -> bool {
    move |one, other| one.as_ref().ok().map(by) < other.as_ref().ok().map(by)
}

fn open(place: &Place, path: &Path) -> Result<SerializedFileReader<Bytes>, String> {
    let reader = SerializedFileReader::new(place.get(path)?).map_err(|error| damaged(path, error))?;
    let is_ours = reader.metadata().file_metadata().schema() == &**crate::sheet::SCHEMA;
    if is_ours { Ok(reader) } else { Err(format!("the archive's file {path} has other columns than Onceward writes")) }
}

fn damaged(path: &Path, error: ParquetError) -> String {
    format!("the archive's file {path} is damaged: {error}")
}

/// The log that a file was read from.
pub(crate) fn origin(place: &Place, path: &Path) -> Result<Origin, String> {
    let reader = open(place, path)?;
    let mut entries = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let origin = entries.find(|entry| entry.key == ORIGIN).and_then(|entry| entry.value.as_deref());
    Ok(origin.and_then(|origin| serde_json::from_str(origin).ok()).unwrap_or_default())
}

/// Of one row group.
struct Columns {
    offsets: ColumnReaderImpl<Int64Type>,
    timestamps: ColumnReaderImpl<Int64Type>,
    /// Keys, bodies, headers' names and their values.
    blobs: [ColumnReaderImpl<ByteArrayType>; 4],
}

impl Columns {
    fn new(group: &dyn RowGroupReader) -> errors::Result<Self> {
        fn column<T: DataType>(group: &dyn RowGroupReader, index: usize) -> errors::Result<ColumnReaderImpl<T>> {
            group.get_column_reader(index).map(get_typed_column_reader)
        }
        let blobs = [column(group, 5)?, column(group, 6)?, column(group, 7)?, column(group, 8)?];
        Ok(Self { offsets: column(group, 3)?, timestamps: column(group, 4)?, blobs })
    }

    /// Empty at the end.
    fn chunk(&mut self, partition: i32) -> errors::Result<Vec<Row>> {
        let (mut offsets, mut timestamps) = (Vec::new(), Vec::new());
        self.offsets.read_records(CHUNK, None, None, &mut offsets)?;
        self.timestamps.read_records(CHUNK, None, None, &mut timestamps)?;
        let [keys, bodies, names, values] = &mut self.blobs;
        let (keys, bodies) = (blobs(keys, 1)?, blobs(bodies, 1)?);
        let (names, values) = (blobs(names, level::HEADER)?, blobs(values, level::VALUE)?);

        let mut headers = Vec::<Vec<Header>>::new();
        for ((repeats, name), (_, value)) in names.into_iter().zip(values) {
            let header = name.map(|name| Header { name: name.into(), value: value.map(Vec::from) });
            match headers.last_mut() {
                Some(earlier) if repeats => earlier.extend(header),
                _ => headers.push(Vec::from_iter(header)),
            }
        }
        if [timestamps.len(), keys.len(), bodies.len(), headers.len()] != [offsets.len(); 4] {
            return Err(ParquetError::General("its columns differ in length".into()));
        }
        let rows = itertools::multizip((offsets, timestamps, keys, bodies, headers));
        let rows = rows.map(|(offset, timestamp, (_, key), (_, body), headers)| Row {
            partition,
            offset,
            timestamp,
            key,
            headers,
            body,
        });
        Ok(rows.collect())
    }
}

/// The next rows' entries, each with whether it belongs to the same row as the one before.
fn blobs(
    column: &mut ColumnReaderImpl<ByteArrayType>,
    level_if_some: i16,
) -> errors::Result<Vec<(bool, Option<Bytes>)>> {
    let (mut levels, mut repeats, mut values) = (Vec::new(), Vec::new(), Vec::<ByteArray>::new());
    column.read_records(CHUNK, Some(&mut levels), Some(&mut repeats), &mut values)?;
    let mut values = values.iter().map(|value| Bytes::copy_from_slice(value.data()));
    let entries = levels.iter().enumerate().map(|(index, level)| {
        (repeats.get(index) == Some(&1), if *level == level_if_some { values.next() } else { None })
    });
    Ok(entries.collect())
}
