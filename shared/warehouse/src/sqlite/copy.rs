//! Reads staged Parquet into a SQLite table, as `COPY` does in Snowflake.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use rusqlite::Connection;
use snowchute_convert::StagedParquet;
use snowchute_model::{Blob, iter_with_prefetch};

use super::bindings::Bindings;
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::quote::join_with_commas;
use crate::statement::{CopyStatement, SqlColumn};

/// Files with at least this total size are decoded on a separate thread.
const MIN_PARALLEL_DECODE_BYTES: u64 = 64 << 10;
const CELLS_PER_BATCH: usize = 32 << 10;

/// Inserts at most `statement.row_count` rows, and returns the total row count of `files`.
pub fn copy_files(connection: &Connection, statement: &CopyStatement, files: &[Arc<dyn Blob>]) -> Result<u64> {
    let CopyStatement { table, columns, extra_column, .. } = statement;
    let names =
        join_with_commas(columns.iter().map(|column| &column.quoted).chain(extra_column.iter().map(|(name, _)| name)));
    let placeholders = join_with_commas(std::iter::repeat_n("?", columns.len() + usize::from(extra_column.is_some())));
    let mut insert = connection.prepare_cached(&format!("INSERT INTO {table} ({names}) VALUES ({placeholders})"))?;
    if let Some((_, value)) = extra_column {
        let value: String = connection.prepare_cached(&format!("SELECT {value}"))?.query_one([], |row| row.get(0))?;
        insert.raw_bind_parameter(columns.len() + 1, value)?;
    }
    if files.iter().map(|file| file.get_size()).sum::<u64>() < MIN_PARALLEL_DECODE_BYTES {
        return decode_files(statement, files, &mut |bindings| Ok(bindings.insert_rows(&mut insert)?));
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(2);
        let build_cancelled_error = |_| WarehouseError::Unavailable("the copy was cancelled".into());
        let decoder = scope.spawn(move || {
            decode_files(statement, files, &mut |rows| sender.send(rows).map_err(build_cancelled_error))
        });
        receiver.into_iter().try_for_each(|bindings| bindings.insert_rows(&mut insert))?;
        decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn decode_files(
    statement: &CopyStatement,
    files: &[Arc<dyn Blob>],
    consume: &mut dyn FnMut(Bindings) -> Result<()>,
) -> Result<u64> {
    let build_read_error = |error: io::Error| {
        WarehouseError::Unavailable(ErrorDetail::from_source("cannot read the staged Parquet", error))
    };
    let (mut total_row_count, mut remaining_rows) = (0, statement.row_count as usize);
    for blob in iter_with_prefetch(files, |blob| blob) {
        let file = StagedParquet::open_blob(blob.clone()).map_err(build_read_error)?;
        total_row_count += file.get_row_count();
        let column_indices: HashMap<&str, usize> = file.iter_column_names().zip(0..).collect();
        let locate_column = |column: &SqlColumn| (column_indices.get(&*column.name).copied(), column.column_type);
        let selected_columns: Vec<_> = statement.columns.iter().map(locate_column).collect();
        let mut row_groups = file.iter_rows();
        while remaining_rows > 0
            && let Some(rows) = row_groups.next()
        {
            let mut rows = rows.map_err(build_read_error)?;
            let (row_count, batch_size) =
                (rows.row_count.min(remaining_rows), CELLS_PER_BATCH.div_ceil(selected_columns.len()));
            remaining_rows -= row_count;
            for offset in (0..row_count).step_by(batch_size) {
                let bindings = Bindings::read_rows(&mut rows, batch_size.min(row_count - offset), &selected_columns);
                consume(bindings.map_err(build_read_error)?)?;
            }
        }
    }
    Ok(total_row_count)
}
