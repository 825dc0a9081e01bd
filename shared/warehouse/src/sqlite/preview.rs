//! Previews staged rows in an in-memory database.

use std::sync::Arc;

use rusqlite::Connection;
use snowchute_convert::ConversionSummary;
use snowchute_model::Blob;

use super::dialect::DIALECT;
use super::{collation, copy, results};
use crate::error::Result;
use crate::query_result::ResultPage;
use crate::quote::{Ident, join_with_commas};
use crate::statement::CopyStatement;

/// Returns the first `max_rows` rows of `staged_file`, as a query of its table would return them.
pub fn preview_staged_rows(
    staged_file: Arc<dyn Blob>,
    summary: &ConversionSummary,
    max_rows: usize,
) -> Result<ResultPage> {
    let (connection, table) = (Connection::open_in_memory()?, Ident::from_exact("sample"));
    collation::register_instant_collation(&connection)?;
    let columns: Vec<_> = summary.columns.iter().map(|staged| DIALECT.to_sql_column(&staged.column)).collect();
    let definitions = join_with_commas(columns.iter().map(|column| DIALECT.format_column_definition(column)));
    connection.execute_batch(&format!("CREATE TABLE {table} ({definitions})"))?;
    let query = format!("SELECT * FROM {table}");
    let statement = CopyStatement { table, columns, extra_column: None, files: Vec::new(), row_count: max_rows as u64 };
    copy::copy_files(&connection, &statement, &[staged_file])?;
    let mut preview = ResultPage::default();
    results::run_query(&connection, &query, &mut |page| {
        preview.columns = page.columns;
        preview.rows.extend(page.rows);
        true
    })?;
    Ok(preview)
}
