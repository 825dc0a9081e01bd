//! Adds the rows of a batch to the control totals of their files.

use snowchute_model::{Options, Result};

use super::chunk::Batch;
use super::control_totals::ColumnSum;
use super::decode::{ChunkSpan, read_strings};
use crate::schema::Schema;

/// The sums are read from a separate decoding, because a trailer also covers invalid rows and unselected columns.
pub(super) fn add_control_totals(batch: &Batch, spans: &[ChunkSpan], schema: &Schema, options: &Options) -> Result<()> {
    let Some(trailer) = &options.read.trailer else { return Ok(()) };
    for ((file, _), span) in batch.iter().zip(spans) {
        file.control_totals.lock().row_count += span.records.len() as u64;
    }
    let is_summed = |index: usize| trailer.iter_summed_columns().any(|name| *name == schema.fields[index].binding.name);
    let summed_indices: Vec<usize> = (0..schema.fields.len()).filter(|&index| is_summed(index)).collect();
    if summed_indices.is_empty() {
        return Ok(());
    }
    let columns = read_strings(batch, schema, options, is_summed)?.columns;
    for index in summed_indices {
        let mut strings = columns[index].iter_strings();
        for ((file, _), span) in batch.iter().zip(spans) {
            let sum = ColumnSum::from_strings(strings.by_ref().take(span.records.len()).flatten());
            file.control_totals.lock().add_sum(&schema.fields[index].binding.name, sum);
        }
    }
    Ok(())
}
