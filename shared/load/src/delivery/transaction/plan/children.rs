//! Inserts the staged rows of child tables.

use snowchute_warehouse::Statement;

use super::insertion::{Insertion, list_staged_columns};
use crate::write_mode::{StagedBatch, WritePlan, build_copy};

/// Returns the statements that stage the children of `batch` before the transaction, and those that insert them.
/// `writes` is the plan of their parents. The inserts must immediately follow that of the parents.
pub(super) fn plan_child_rows(batch: &StagedBatch, writes: &WritePlan) -> (Vec<Statement>, Vec<Statement>) {
    let (table, dialect) = (batch.table, batch.table.dialect);
    let (mut preparation, mut inserts) = (Vec::new(), Vec::new());
    for (index, name) in batch.pipeline.iter_child_names().enumerate() {
        let (child, schema) = (table.get_child(name), &batch.schema.children[name].schema);
        let staged_table = table.generate_temporary_name(&format!("child_{index}"));
        let columns =
            list_staged_columns(schema, batch.loads.iter().map(|load| &load.summary.children[index]), dialect);
        let relations = batch.loads.iter().map(|load| &load.child_rows[index]);
        let Some(copy) = build_copy(&staged_table, &columns, relations) else { continue };
        let select_children = |parents: &String| {
            format!(
                "{staged_table} AS s WHERE (s._load_id, s._source_row) IN (SELECT s._load_id, s._source_row FROM {parents})"
            )
        };
        let insertion = Insertion {
            locked_table: table,
            destination: if writes.is_observed { &child.observations } else { &child.name },
            schema,
            filtered_rows: writes.filtered_rows.as_ref().map(select_children),
        };
        let (statements, insert) = insertion.plan_rows(copy);
        preparation.extend(statements);
        inserts.push(insert);
    }
    (preparation, inserts)
}
