//! Counts the records that satisfy `delete_when`. A load that has only deletes may lack the fields that options name.

use snowchute_model::{Options, Result};

use super::chunk::Batch;
use super::decode::read_strings;
use crate::schema::{Schema, check_configured_names, has_only_key_values};

/// Returns the number of deletes among the `record_count` records of `batch`. That requires decoding it again, so the
/// result is 0 if the number cannot affect a check.
pub fn count_deletes(batch: &Batch, record_count: u32, schema: &Schema, options: &Options) -> Result<u64> {
    let Some(name) = &options.delete_column else { return Ok(0) };
    let Some(index) = schema.fields.iter().position(|field| field.binding.name == *name) else { return Ok(0) };
    let lacks_protected_fields =
        !options.transforms.protected_fields.is_empty() && has_only_key_values(schema, options);
    if !lacks_protected_fields && check_configured_names(schema, options).is_ok() {
        return Ok(0);
    }
    let columns = read_strings(batch, schema, options, |other| other == index)?.columns;
    let is_marker = |text: &[u8]| options.delete_markers.iter().any(|marker| marker.as_bytes() == text);
    let operations = columns[index].iter_strings().take(record_count as usize).flatten();
    Ok(operations.filter(|text| is_marker(text)).count() as u64)
}
