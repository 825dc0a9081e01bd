//! Runs conversions, and builds the ledger entry of each.

use std::sync::Arc;

use snowchute_config::object_keys::STAGING_PREFIX;
use snowchute_config::{Delivery, Pipeline, build_convert_options};
use snowchute_convert::ConversionSummary;
use snowchute_core::storage::BlockingReadContext;
use snowchute_core::{Error, Project, Result, hash_parts};
use snowchute_model::{Column, ColumnType, Input, Options};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::conversion::{Conversion, ConversionResult};
use super::decrypted::format_decrypted_directory;
use super::opened_source::OpenedSource;
use super::request_keys::build_key_inputs;
use crate::decision::PartSet;
use crate::ledger::{LedgerEntry, LedgerEntryKind};
use crate::schema::TableSchema;
use crate::staged_load::{StagedLoad, StagedRelation};
use crate::write_mode::select_strategy;

/// The maximum memory of one conversion, regardless of the source's size. The process budgets this much per core.
const MAX_LOAD_MEMORY_MIB: u32 = 128;
/// The number of worker threads that fit in `MAX_LOAD_MEMORY_MIB` beside the reader thread. Further cores run other
/// loads.
const THREADS_PER_LOAD: usize = 2;

/// Runs conversions, and limits their total memory.
pub struct Stager {
    pub(super) project: Arc<Project>,
    core_count: usize,
    /// One permit for each MiB.
    memory_permits: Arc<Semaphore>,
}

impl Stager {
    pub fn new(project: &Arc<Project>) -> Self {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let memory_permits = Arc::new(Semaphore::new(core_count * MAX_LOAD_MEMORY_MIB as usize));
        Self { project: project.clone(), core_count, memory_permits }
    }

    /// Converts `opened_source` for a table that has `base_schema`, and writes the Parquet under `prefix`. On failure,
    /// it deletes the files that it has written.
    pub async fn stage_source(
        &self,
        pipeline: &Pipeline,
        opened_source: &OpenedSource<'_>,
        base_schema: &TableSchema,
        prefix: &str,
    ) -> Result<StagedLoad> {
        let OpenedSource { source, manifest, .. } = opened_source;
        let base_columns = restrict_widening(pipeline, &base_schema.columns);
        let (strategy, entry) = (select_strategy(pipeline), LedgerEntry::new(source));
        let mut options = Options {
            table: list_converted_columns(pipeline, &base_columns),
            load_id: entry.load_id.clone(),
            source_time: source.time,
            threads: self.core_count.min(THREADS_PER_LOAD),
            ..build_convert_options(pipeline, self.project.read_archive_secrets(pipeline).await?)
        };
        options.transforms.secrets = self.project.read_transform_secrets(pipeline).await?;
        let mut child_base_columns = Vec::new();
        for child in &mut options.children {
            let state = base_schema.children.get(&child.table);
            child.options.table = state.map(|state| state.schema.columns.clone()).unwrap_or_default();
            child_base_columns.push(child.options.table.clone());
        }
        if let Some(manifest) = manifest {
            options.read.encoding = manifest.resolve_encoding(pipeline)?.map(|encoding| encoding.0);
        }
        let read_context = BlockingReadContext::default();
        let (inputs, hashed_blobs) = opened_source.open_inputs(pipeline, &read_context);
        let directory = format_decrypted_directory(pipeline, source).filter(|_| prefix == STAGING_PREFIX);
        let prefix = format!("{prefix}{}", directory.unwrap_or_default());
        let key_prefix = format!("{prefix}{}", entry.load_id);
        let mut conversion = Conversion::new(inputs, options, &self.project.work_bucket, &key_prefix);
        conversion.hashed_blobs = hashed_blobs;
        if let Some((manifest, key)) = manifest.as_ref().zip(strategy.get_scope_key()) {
            (conversion.key_inputs, conversion.key) = (build_key_inputs(key, manifest, &source.name), key.to_vec());
        }

        let memory_permit = self.acquire_memory(opened_source).await;
        // The blocking thread holds the permit, because it outlives this future if that is cancelled.
        let convert = move || (conversion.write_files(), memory_permit).0;
        let result = read_context.run_blocking(convert).await.map_err(|error| match error {
            Error::SourceChanged(key) if manifest.is_some() => Error::new_refusal(format!(
                "{}: its response {key} was deleted, possibly by `retention` or `snowchute unload`",
                source.name
            )),
            other => other,
        })?;

        let mut staged = build_staged_load(pipeline, opened_source, entry, base_columns, child_base_columns, result);
        if let Some(key) = strategy.get_scope_key().filter(|_| pipeline.is_key_from_path()) {
            assign_scope(&mut staged, key);
        }
        if pipeline.write_mode.is_snapshot() && staged.entry.rows_rejected > 0 {
            staged.summary.notes.push("the snapshot deletes no keys, because it has rejected rows".into());
        }
        Ok(staged)
    }

    /// Waits until the process has the memory to read `opened_source`.
    pub(super) async fn acquire_memory(&self, opened_source: &OpenedSource<'_>) -> Option<OwnedSemaphorePermit> {
        let memory_mib = opened_source.estimate_memory_mib().min(MAX_LOAD_MEMORY_MIB.into()) as u32;
        self.memory_permits.clone().acquire_many_owned(memory_mib).await.ok()
    }

    /// Converts the in-memory `input`, and returns the conversion's summary and its valid rows.
    pub(crate) async fn stage_input(
        &self,
        input: Input,
        options: Options,
    ) -> Result<(ConversionSummary, StagedRelation)> {
        let conversion =
            Conversion::new(vec![input], options, &self.project.work_bucket, &format!("{STAGING_PREFIX}values"));
        let result = BlockingReadContext::default().run_blocking(|| conversion.write_files()).await?;
        Ok((result.summary, result.rows))
    }

    /// Deletes the files of `staged`, as `discard_files` does.
    pub(crate) async fn discard_load(&self, pipeline: &Pipeline, staged: &StagedLoad) {
        self.discard_files(pipeline, staged.list_file_keys()).await;
    }

    /// Deletes the staged files at `keys`. A failure is only logged, since the files expire.
    pub(crate) async fn discard_files(&self, pipeline: &Pipeline, keys: Vec<String>) {
        if let Err(error) = self.project.work_bucket.delete_objects(keys).await {
            tracing::warn!(
                pipeline = pipeline.name,
                "cannot delete staged files, so they remain until they expire: {error}"
            );
        }
    }
}

/// Returns `columns` as a conversion for `pipeline` must see them. With Snowpipe, they are marked as not inferred, so
/// that it does not widen them. JSON columns accept any value already.
pub fn restrict_widening(pipeline: &Pipeline, columns: &[Column]) -> Vec<Column> {
    let can_widen =
        |column: &Column| pipeline.delivery != Delivery::Snowpipe || column.column_type == Some(ColumnType::Json);
    columns.iter().map(|column| Column { inferred: column.inferred && can_widen(column), ..column.clone() }).collect()
}

/// Returns `base_columns` without the constraints that only the table's rows must satisfy, and not a source's.
fn list_converted_columns(pipeline: &Pipeline, base_columns: &[Column]) -> Vec<Column> {
    let (write_mode, mut columns) = (&pipeline.write_mode, base_columns.to_vec());
    for column in &mut columns {
        // A delete may have only the key.
        column.not_null &= write_mode.get_delete_condition().is_none()
            && !write_mode.list_derived_columns().contains(&column.name.as_str());
    }
    columns
}

/// Completes `entry` with the hashes and row counts of `result`.
fn build_staged_load(
    pipeline: &Pipeline,
    opened_source: &OpenedSource,
    entry: LedgerEntry,
    base_columns: Vec<Column>,
    child_base_columns: Vec<Vec<Column>>,
    result: ConversionResult,
) -> StagedLoad {
    let OpenedSource { source, manifest, parts, .. } = opened_source;
    let ConversionResult { summary, rows, child_rows, rejects, request_keys, content_hashes } = result;
    let iter_parts = || parts.iter().zip(&content_hashes).map(|(part, hash)| (part.name.as_str(), hash.as_str()));
    let content_hash = match manifest.as_ref().and_then(|manifest| manifest.snapshot_hash.as_ref()) {
        _ if !parts.is_empty() => hash_parts(&Vec::from_iter(iter_parts().flat_map(<[&str; 2]>::from))),
        Some(snapshot_hash) => snapshot_hash.clone(),
        None => content_hashes[0].clone(),
    };
    let entry = LedgerEntry {
        content_hash,
        part_hashes: PartSet::serialize_parts(iter_parts()),
        rows_read: summary.rows_read + summary.rows_skipped,
        rows_loaded: rows.row_count,
        rows_rejected: rejects.row_count,
        rows_skipped: summary.rows_skipped,
        ..entry
    };
    // The parts of a directory have equal values for every capture that a key or a hook can use.
    let first_key = &opened_source.list_objects()[0].key;
    let captures = pipeline.get_captures(first_key, source.time);
    let raw_captures = pipeline.get_glob().and_then(|glob| glob.get_raw_captures(first_key)).unwrap_or_default();
    StagedLoad {
        entry,
        summary,
        base_columns,
        child_base_columns,
        child_rows,
        captures,
        raw_captures,
        rows,
        rejects,
        request_keys,
        truncated_hash: None,
    }
}

/// Records in the entry of `staged` the scope that it replaces, whose `key` the path provides, and whether it is empty.
fn assign_scope(staged: &mut StagedLoad, key: &[String]) {
    let names_and_values = key.iter().flat_map(|name| [name, staged.find_path_value(name).unwrap_or_default()]);
    staged.entry.replace_scope = hash_parts(&Vec::from_iter(names_and_values));
    if staged.entry.rows_loaded == 0 {
        staged.entry.kind = LedgerEntryKind::Emptied;
    }
}
