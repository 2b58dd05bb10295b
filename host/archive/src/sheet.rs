//! One Parquet file in the making. Its rows gather in columns, and are compressed a row group at a time.

use std::{
    mem,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use onceward_engine::{Header, Message, Partition, Time};
use onceward_runtime::Origin;
use parquet::{
    basic::{Compression, Encoding, ZstdLevel},
    data_type::{ByteArray, ByteArrayType, DataType, Int32Type, Int64Type},
    errors::{ParquetError, Result},
    file::{
        metadata::KeyValue,
        properties::{EnabledStatistics, WriterProperties},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::{parser::parse_message_type, types::Type},
};

/// The key, in a file's metadata, of the ids of the cluster and the topic that it came from.
pub const ORIGIN: &str = "onceward.origin";

pub static SCHEMA: LazyLock<Arc<Type>> = LazyLock::new(|| {
    let schema = "message kafka_message {
        required binary topic (STRING);
        required int32 generation;
        required int32 kafka_partition;
        required int64 kafka_offset;
        required int64 kafka_timestamp (TIMESTAMP(MILLIS, true));
        optional binary key;
        optional binary body;
        optional group headers (LIST) {
            repeated group list {
                required group element { required binary name; optional binary value; }
            }
        }
    }";
    Arc::new(parse_message_type(schema).expect("the schema is sound"))
});

/// Parquet's definition levels in the two columns of `headers`.
pub mod level {
    pub const UNREADABLE: i16 = 0;
    pub const NO_HEADERS: i16 = 1;
    pub const HEADER: i16 = 2;
    pub const VALUE: i16 = 3;
}

static PROPERTIES: LazyLock<Arc<WriterProperties>> = LazyLock::new(|| {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None);
    for column in ["generation", "kafka_partition", "kafka_offset", "kafka_timestamp"] {
        properties = properties
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(column.into(), EnabledStatistics::Chunk);
    }
    Arc::new(properties.build())
});

/// What a writer takes for itself, and for each row group's description.
const WRITER: usize = 12 << 10;
const ROW_GROUP: usize = 6 << 10;

pub struct Sheet {
    partition: Partition,
    generation: i32,
    rows: Rows,
    writer: Option<SerializedFileWriter<Vec<u8>>>,
}

#[derive(Default)]
struct Rows {
    offsets: Vec<i64>,
    timestamps: Vec<i64>,
    keys: Blobs,
    bodies: Blobs,
    names: Blobs,
    values: Blobs,
    /// For each header, whether it follows another of its message.
    repeats: Vec<i16>,
}

/// A column of bytes. They are copied, so that a quiet partition's rows pin none of the fetcher's buffers.
#[derive(Default)]
struct Blobs {
    bytes: Vec<u8>,
    lengths: Vec<u32>,
    levels: Vec<i16>,
}

impl Rows {
    fn memory(&self) -> usize {
        let blobs = [&self.keys, &self.bodies, &self.names, &self.values];
        let of_blobs = blobs.map(|it| it.bytes.capacity() + 4 * it.lengths.capacity() + 2 * it.levels.capacity());
        16 * self.offsets.capacity() + 2 * self.repeats.capacity() + of_blobs.iter().sum::<usize>()
    }
}

impl Blobs {
    fn push(&mut self, blob: Option<&[u8]>, level_if_some: i16) {
        self.levels.push(level_if_some - i16::from(blob.is_none()));
        if let Some(blob) = blob {
            self.bytes.extend_from_slice(blob);
            self.lengths.push(blob.len() as u32);
        }
    }

    fn write(self, group: &mut Group, repeats: Option<&[i16]>) -> Result<()> {
        let mut rest = Bytes::from(self.bytes);
        let blobs = Vec::from_iter(self.lengths.iter().map(|length| ByteArray::from(rest.split_to(*length as usize))));
        column::<ByteArrayType>(group, &blobs, Some(&self.levels), repeats)
    }
}

type Group<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

fn column<T: DataType>(
    group: &mut Group,
    values: &[T::T],
    levels: Option<&[i16]>,
    repeats: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.expect("the columns are those of the schema");
    column.typed::<T>().write_batch(values, levels, repeats)?;
    column.close()
}

impl Sheet {
    pub fn new(partition: Partition, generation: i32) -> Self {
        Self { partition, generation, rows: Rows::default(), writer: None }
    }

    /// Returns by how much the memory of the uncompressed rows has grown.
    pub fn push(&mut self, message: &Message, timestamp: Time, headers: Option<&[Header]>) -> usize {
        let (before, rows) = (self.rows.memory(), &mut self.rows);
        rows.offsets.push(message.offset);
        rows.timestamps.push(timestamp);
        rows.keys.push(message.key.as_deref(), 1);
        rows.bodies.push(message.body.as_deref(), 1);
        if headers.is_none_or(<[_]>::is_empty) {
            let level = if headers.is_some() { level::NO_HEADERS } else { level::UNREADABLE };
            rows.names.levels.push(level);
            rows.values.levels.push(level);
            rows.repeats.push(0);
        }
        for (index, Header { name, value }) in headers.into_iter().flatten().enumerate() {
            rows.names.push(Some(name), level::HEADER);
            rows.values.push(value.as_deref(), level::VALUE);
            rows.repeats.push((index > 0).into());
        }
        rows.memory() - before
    }

    /// The memory that its compressed rows take.
    pub fn packed(&self) -> usize {
        self.writer.as_ref().map_or(0, |it| WRITER + it.inner().capacity() + ROW_GROUP * it.flushed_row_groups().len())
    }

    pub fn compress(&mut self) -> Result<()> {
        let Rows { offsets, timestamps, keys, bodies, names, values, repeats } = mem::take(&mut self.rows);
        if offsets.is_empty() {
            return Ok(());
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(SerializedFileWriter::new(Vec::new(), SCHEMA.clone(), PROPERTIES.clone())?),
        };
        let (mut group, count) = (writer.next_row_group()?, offsets.len());
        column::<ByteArrayType>(&mut group, &vec![ByteArray::from(&*self.partition.topic); count], None, None)?;
        column::<Int32Type>(&mut group, &vec![self.generation; count], None, None)?;
        column::<Int32Type>(&mut group, &vec![self.partition.number; count], None, None)?;
        column::<Int64Type>(&mut group, &offsets, None, None)?;
        column::<Int64Type>(&mut group, &timestamps, None, None)?;
        keys.write(&mut group, None)?;
        bodies.write(&mut group, None)?;
        names.write(&mut group, Some(&repeats))?;
        values.write(&mut group, Some(&repeats))?;
        group.close().map(drop)
    }

    pub fn finish(mut self, origin: &Origin) -> Result<Bytes> {
        self.compress()?;
        let mut writer = self.writer.expect("a sheet has a row");
        let origin = serde_json::to_string(&Origin { mark: None, ..origin.clone() });
        let origin = origin.map_err(|error| ParquetError::External(error.into()))?;
        writer.append_key_value_metadata(KeyValue::new(ORIGIN.into(), origin));
        writer.into_inner().map(Bytes::from)
    }
}
