//! Computes `_children_hash`, by which a write mode detects that two records differ only in their children.
//!
//! The hash covers the cells that the children store, so it reveals no excluded or hashed value. Tables store it, so its
//! input must never change.

use ring::digest::{Context, SHA256};
use snowchute_model::{ColumnType, Result};

use super::child_batch::ChildBatch;
use super::decode::read_strings;
use crate::schema::{PhysicalType, Schema};
use crate::write::Values;

/// The hash of each row of a parent's batch.
pub(super) struct ChildrenHashes(Vec<u128>);

impl ChildrenHashes {
    pub fn new(row_count: usize) -> Self {
        Self(vec![0; row_count])
    }

    /// Adds the rows of one child, which has `schema`. Neither a null nor the order of the fields affects the result.
    pub fn add_child(&mut self, child_batch: &ChildBatch, schema: &Schema) -> Result<()> {
        let ChildBatch { child, batch, row_counts } = child_batch;
        let is_selected = |index: usize| schema.fields[index].binding.constraints.is_selected;
        let columns = read_strings(batch, schema, &child.options, is_selected)?.columns;
        let mut cursors = Vec::new();
        for (index, name, _) in schema.iter_output_columns(&child.options) {
            let is_number =
                schema.fields[index].infer_type(&child.options).column_type.is_some_and(ColumnType::is_number);
            cursors.push((name, is_number, columns[index].iter_strings()));
        }
        cursors.sort_by_key(|(name, ..)| *name);
        for (hash, &row_count) in self.0.iter_mut().zip(row_counts).filter(|(_, row_count)| **row_count > 0) {
            let mut context = Context::new(&SHA256);
            add_part(&mut context, child.path.as_bytes());
            for _ in 0..row_count {
                for (name, is_number, strings) in &mut cursors {
                    let Some(text) = strings.next().flatten() else { continue };
                    add_part(&mut context, name.as_bytes());
                    add_part(&mut context, if *is_number { trim_fraction_zeros(text) } else { text });
                }
                add_part(&mut context, b"");
            }
            *hash ^= context.finish().as_ref().first_chunk().copied().map_or(0, u128::from_be_bytes);
        }
        Ok(())
    }

    pub fn to_values(&self) -> Values {
        let mut values = Values::new(PhysicalType::Text);
        self.0.iter().for_each(|hash| values.push_text(format!("{hash:032x}").as_bytes()));
        values
    }
}

fn add_part(context: &mut Context, bytes: &[u8]) {
    context.update(&(bytes.len() as u32).to_le_bytes());
    context.update(bytes);
}

/// Returns `8.5` for `8.50`, and `8` for `8.0`.
fn trim_fraction_zeros(number: &[u8]) -> &[u8] {
    let Some(point) = number.iter().rposition(|byte| !byte.is_ascii_digit()).filter(|&index| number[index] == b'.')
    else {
        return number;
    };
    let last_digit = number.iter().rposition(|&byte| byte != b'0').filter(|&index| index > point);
    &number[..last_digit.map_or(point, |index| index + 1)]
}
