//! Maps field names to column indices. Field order usually repeats between records, so a prediction avoids most hash
//! lookups.

use snowchute_model::{FieldOrigin, SourceField, column_names};

use super::chunk::RecordError;
use crate::batch::{ColumnIndex, RowGroupBuilder};
use crate::value::json::is_same_bytes;

struct ColumnEntry {
    name: Box<[u8]>,
    column_index: ColumnIndex,
    /// The index of the entry that followed this one in the previous record.
    next_index: usize,
}

#[derive(Default)]
pub struct ColumnLookup {
    /// The [`SourceField::occurrence`] that is assigned to every name in this lookup.
    occurrence: u16,
    entries: Vec<ColumnEntry>,
    indices_by_name: foldhash::HashMap<Box<[u8]>, usize>,
    first_index: usize,
    previous_index: Option<usize>,
    predicted_index: usize,
}

impl ColumnLookup {
    pub fn with_occurrence(occurrence: u16) -> Self {
        Self { occurrence, ..Self::default() }
    }

    #[inline(always)]
    pub fn start_record(&mut self) {
        (self.previous_index, self.predicted_index) = (None, self.first_index);
    }

    /// Returns the column of `name`, the next field of the record. Adds the column if it is new.
    #[inline(always)]
    pub fn resolve_next_column(&mut self, name: &[u8], rows: &mut RowGroupBuilder) -> Result<ColumnIndex, RecordError> {
        if self.entries.get(self.predicted_index).is_none_or(|entry| !is_same_bytes(&entry.name, name)) {
            self.predicted_index = self.find_or_insert_entry(name, rows)?;
            *self
                .previous_index
                .map_or(&mut self.first_index, |previous_index| &mut self.entries[previous_index].next_index) =
                self.predicted_index;
        }
        let ColumnEntry { column_index, next_index, .. } = self.entries[self.predicted_index];
        (self.previous_index, self.predicted_index) = (Some(self.predicted_index), next_index);
        Ok(column_index)
    }

    /// Returns the column of a record whose only field is `name`.
    pub fn resolve_single_column(
        &mut self,
        name: &str,
        rows: &mut RowGroupBuilder,
    ) -> Result<ColumnIndex, RecordError> {
        self.start_record();
        self.resolve_next_column(name.as_bytes(), rows)
    }

    fn find_or_insert_entry(&mut self, name: &[u8], rows: &mut RowGroupBuilder) -> Result<usize, RecordError> {
        if let Some(&entry_index) = self.indices_by_name.get(name) {
            return Ok(entry_index);
        }
        let column_index = rows
            .resolve_column(&SourceField {
                occurrence: self.occurrence,
                ..SourceField::new(FieldOrigin::Record, String::from_utf8_lossy(name))
            })
            .map_err(RecordError::Fatal)?;
        self.indices_by_name.insert(name.into(), self.entries.len());
        self.entries.push(ColumnEntry { name: name.into(), column_index, next_index: self.entries.len() + 1 });
        Ok(self.entries.len() - 1)
    }
}

/// The name of the only column when `raw` is set.
pub const RAW_COLUMN: &str = "data";

/// The name of the column for records that are a single value.
pub const VALUE_COLUMN: &str = column_names::VALUE;
