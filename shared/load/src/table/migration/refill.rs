//! A type change whose new values are staged, because no cast can compute them.

use snowchute_warehouse::{AssertionKind, Ident, Statement};

/// The source of one column's new values in a migration.
#[derive(Default)]
pub struct Refill {
    pub column: String,
    /// The statements that fill the temporary tables, before the transaction.
    pub preparation: Vec<Statement>,
    /// A subquery with the columns `new_value` and `is_found`, which is never null.
    pub values: String,
    /// The condition that joins `values` (alias `m`) to the table (alias `t`).
    pub condition: String,
    /// Whether a stored value with no match is cast, if the warehouse has an exact cast. Otherwise such a value fails
    /// the migration with [`AssertionKind::MigratedValues`].
    pub allows_cast: bool,
}

impl Refill {
    /// Returns the statements that fill the column `copy` for the non-null values of `original`. `is_cast` indicates
    /// that `copy` already contains a cast of each value.
    pub(super) fn build_statements(
        &self,
        table: &Ident,
        original: &Ident,
        copy: &Ident,
        is_cast: bool,
    ) -> Vec<Statement> {
        let Self { values, condition, .. } = self;
        let has_value = format!("t.{original} IS NOT NULL");
        let update = format!(
            "UPDATE {table} AS t SET {copy} = m.new_value FROM {values} AS m WHERE {condition} AND {has_value}"
        );
        let row_source =
            format!("{table} AS t LEFT JOIN {values} AS m ON {condition} WHERE {has_value} AND m.is_found IS NULL");
        let assertion = Statement::Assert { kind: AssertionKind::MigratedValues, row_source, expected_count: 0 };
        (!is_cast).then_some(assertion).into_iter().chain([Statement::Sql(update)]).collect()
    }
}
