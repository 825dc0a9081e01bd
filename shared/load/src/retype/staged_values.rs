//! Adds staged values to a [`Refill`].

use snowchute_warehouse::{Ident, SqlColumn, Statement, TableKind};

use crate::staged_load::StagedRelation;
use crate::table::{Refill, Table};
use crate::write_mode::build_copy;

/// Adds to `refill` the statements that copy `values` into a new temporary table, and returns its name.
pub(super) fn copy_values(
    table: &Table,
    refill: &mut Refill,
    purpose: &str,
    columns: &[SqlColumn],
    values: &StagedRelation,
) -> Ident {
    let name = table.generate_temporary_name(purpose);
    refill.preparation.push(table.dialect.build_create_table(TableKind::Temporary, &name, columns));
    refill.preparation.extend(build_copy(&name, columns, [values]).map(Statement::Copy));
    name
}
