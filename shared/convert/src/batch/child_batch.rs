//! Links the rows of a child table to the rows of their parent's batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use snowchute_model::{ChildOptions, Diagnostic, InvalidRow};

use super::chunk::{Batch, InputFile};
use super::element_chunk::ElementChunk;
use super::row_group_builder::RowError;
use crate::transform::Elements;

/// The elements of one child table in one batch of the parent.
pub(super) struct ChildBatch<'a> {
    pub child: &'a ChildOptions,
    /// Has one record for each element.
    pub batch: Batch,
    /// The number of elements in each row of the parent.
    pub row_counts: Vec<u32>,
}

impl<'a> ChildBatch<'a> {
    /// `file` is the first file of the parent's batch, which has `parent_row_count` rows.
    pub fn new(child: &'a ChildOptions, mut elements: Elements, file: &InputFile, parent_row_count: usize) -> Self {
        // Some readers push their cells column by column.
        elements.arrays.sort_by_key(|array| array.row);
        let mut row_counts = vec![0; parent_row_count];
        elements.arrays.iter().for_each(|array| row_counts[array.row as usize] += array.count_elements() as u32);
        let file = InputFile { name: file.source.to_string(), captures: Vec::new(), ..file.clone() };
        Self { child, batch: vec![(Arc::new(file), Box::new(ElementChunk(Arc::new(elements))))], row_counts }
    }

    /// Returns the parent's record index for each element. `parent_records` has that of each row of the parent.
    pub fn list_parent_records(&self, parent_records: &[u32]) -> Vec<u32> {
        let runs = parent_records.iter().zip(&self.row_counts);
        runs.flat_map(|(&record, &count)| std::iter::repeat_n(record, count as usize)).collect()
    }

    /// Returns the number of elements from each source. `parent_sources` has the number of the parent's rows from it.
    pub fn count_by_source(&self, parent_sources: &[(Arc<str>, u32)]) -> Vec<(Arc<str>, u32)> {
        let mut row_counts = self.row_counts.iter();
        let count_elements =
            |(source, count): &(Arc<str>, u32)| (source.clone(), row_counts.by_ref().take(*count as usize).sum());
        parent_sources.iter().map(count_elements).collect()
    }

    /// Adds to `errors` the parent's record of each of `invalid_elements`.
    pub fn reject_parents(
        &self,
        invalid_elements: Vec<(u32, InvalidRow)>,
        parent_records: &[u32],
        errors: &mut BTreeMap<u32, RowError>,
    ) {
        let parent_records = self.list_parent_records(parent_records);
        for (element, InvalidRow { line: index, column, reason, hints, .. }) in invalid_elements {
            errors.entry(parent_records[element as usize]).or_insert_with(|| {
                let field = column.map(|name| format!(".{name}")).unwrap_or_default();
                let reason = self.child.qualify_diagnostic(Diagnostic::new(reason, hints));
                RowError { column: Some(format!("{}[{index}]{field}", self.child.path)), reason }
            });
        }
    }
}
