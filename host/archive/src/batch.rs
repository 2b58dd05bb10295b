//! What has been read of one partition and is not yet in files.

use std::collections::BTreeMap;

use bytes::Bytes;
use object_store::path::Path;
use onceward_engine::{Content, Event, LAST_TIME, Partition, Time};
use onceward_store::ArchivePosition;
use parquet::errors::Result;

use crate::{
    name::{self, Day, FileName},
    sheet::Sheet,
};

#[derive(Default)]
pub struct Batch {
    sheets: BTreeMap<Day, Sheet>,
    pub messages: u64,
    /// The memory taken by rows that are yet to be compressed, and by those that have been.
    pub raw: usize,
    pub packed: usize,
}

impl Batch {
    pub fn push(&mut self, event: &Event, generation: i32) {
        let message = &event.message;
        // One time that no reader can represent would fail every query that touches its file.
        let timestamp: Time = message.timestamp.clamp(0, LAST_TIME);
        let sheet = self.sheets.entry(name::day_of(timestamp)).or_insert_with(|| {
            self.raw += size_of::<Sheet>();
            Sheet::new(message.source.partition.clone(), generation)
        });
        // Nothing is decoded for the archive, so only malformed headers make a message invalid.
        let headers = (!matches!(event.content, Content::Invalid(_))).then_some(&*message.headers);
        self.raw += sheet.push(message, timestamp, headers);
        self.messages += 1;
    }

    pub fn compress(&mut self) -> Result<()> {
        self.sheets.values_mut().try_for_each(Sheet::compress)?;
        (self.raw, self.packed) = (0, self.sheets.values().map(Sheet::packed).sum());
        Ok(())
    }

    /// Its files, as the batch from that position up to `end`.
    pub fn finish(self, partition: &Partition, from: &ArchivePosition, end: i64) -> Result<Vec<(Path, Bytes)>> {
        let files = self.sheets.into_iter().map(|(day, sheet)| {
            let name =
                FileName { partition: partition.number, generation: from.generation, start: from.next, end, day };
            Ok((name.path(&partition.topic), sheet.finish(&from.origin)?))
        });
        files.collect()
    }
}
