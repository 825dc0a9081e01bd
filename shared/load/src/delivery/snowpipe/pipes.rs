//! The pipes of a table. Each set of columns has its own pipes, because recreating a pipe would erase its load history.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowchute_core::{Result, check_format, hash_parts};
use snowchute_model::column_names;
use snowchute_warehouse::snowflake::{
    build_copy_into, build_scan_time, create_file_format, create_pipe, format_ingest_options, format_rest_name,
    format_stage_path,
};
use snowchute_warehouse::{Ident, SqlColumn, Statement};

use super::load_log::PipedFile;
use crate::context::LoadContext;
use crate::schema::{TableSchema, TableState};
use crate::staged_load::StagedLoad;

/// Version 2 adds optional fields to [`TableSchema`].
const FORMAT_VERSION: u32 = 2;
/// Pipes refer to a file format by name, so a change to its options requires a new name.
const FILE_FORMAT: &str = "staged_parquet_v2";
/// The prefix of published files, for which cloud notifications are configured.
const PUBLISHED_PREFIX: &str = "pipes/v1/ready/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Pipe {
    /// The pipe's name, as `DATABASE.SCHEMA.PIPE`.
    name: String,
    /// The work bucket prefix that the pipe loads from.
    #[serde(rename = "folder")]
    prefix: String,
}

/// A table's schema and pipes, stored in the work bucket once the pipes exist, so that a load needs no running
/// warehouse.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PipeSet {
    format: u32,
    pub schema: TableSchema,
    rows: Option<Pipe>,
    rejects: Option<Pipe>,
}

impl PipeSet {
    pub fn to_table_state(&self) -> TableState {
        let exists = self.rows.is_some();
        TableState { epoch: 0, schema: self.schema.clone(), exists, is_recorded: exists }
    }

    /// Assigns each file of `staged` to a pipe, and to a key under that pipe's prefix.
    pub fn assign_files(&self, staged: &StagedLoad) -> Vec<PipedFile> {
        let mut files = Vec::new();
        for (relation, pipe) in [(&staged.rows, &self.rows), (&staged.rejects, &self.rejects)] {
            let Some(Pipe { name, prefix }) = pipe else { continue };
            for pending_key in relation.list_file_keys() {
                let published_key = format!("{prefix}{}", pending_key.rsplit('/').next().unwrap_or_default());
                files.push(PipedFile { pipe: name.clone(), pending_key, published_key });
            }
        }
        files
    }
}

/// Creates a table's pipes, and stores their [`PipeSet`].
pub struct PipeSetStore {
    context: Arc<LoadContext>,
    pub prefix: String,
    cached: tokio::sync::Mutex<Option<Arc<PipeSet>>>,
}

impl PipeSetStore {
    pub fn new(context: &Arc<LoadContext>) -> Self {
        let prefix = format!("pipes/v1/schemas/{}/", context.table.destination);
        Self { context: context.clone(), prefix, cached: tokio::sync::Mutex::default() }
    }

    /// Returns the latest pipe set that this process has read. An outdated one still works, since columns are only
    /// added.
    pub async fn get_pipe_set(&self) -> Result<Arc<PipeSet>> {
        let mut cached = self.cached.lock().await;
        if let Some(pipe_set) = &*cached {
            return Ok(pipe_set.clone());
        }
        let work_bucket = &self.context.project.work_bucket;
        let latest_key = work_bucket.list_objects(&self.prefix).await?.into_iter().map(|object| object.key).max();
        let pipe_set: PipeSet = match latest_key {
            Some(key) => work_bucket.get_json(&key).await?.unwrap_or_default(),
            None => PipeSet::default(),
        };
        check_format("the schema of a pipe", pipe_set.format.into(), FORMAT_VERSION.into())?;
        Ok(cached.insert(Arc::new(pipe_set)).clone())
    }

    /// Creates the pipes for the schema in `state`, unless this process has cached the same pipe set.
    pub async fn create_pipes(&self, state: &TableState) -> Result<Arc<PipeSet>> {
        let (pipe_set, statements) = self.plan_pipes(&state.schema);
        let mut cached = self.cached.lock().await;
        if cached.as_deref() != Some(&pipe_set) {
            self.context.table.execute_plan(&statements).await?;
            let key = format!("{}{:08}.{}.json", self.prefix, state.epoch, self.context.get_time().timestamp_millis());
            self.context.project.work_bucket.create_json(&key, &pipe_set).await?;
        }
        Ok(cached.insert(Arc::new(pipe_set)).clone())
    }

    /// Returns the pipes that the config and `schema` require, and the statements that create them.
    pub fn plan_pipes(&self, schema: &TableSchema) -> (PipeSet, Vec<Statement>) {
        let LoadContext { project, pipeline, table, .. } = &*self.context;
        let namespace = table.warehouse.get_namespace();
        let file_format = table.dialect.qualify_internal_name(namespace, FILE_FORMAT);
        let ingest_options = format_ingest_options(&project.config, pipeline.auto_ingest);
        let has_rejects = pipeline.max_rejected > 0;
        let mut statements = Vec::from_iter(has_rejects.then(|| table.create_rejects_table()));
        statements.push(create_file_format(&file_format));
        let mut plan_pipe = |destination: &Ident, mut columns: Vec<SqlColumn>| {
            let loaded_at = columns.extract_if(.., |column| column.name == column_names::LOADED_AT).last();
            let extra_column = loaded_at.map(|column| (column.quoted.clone(), build_scan_time(&column)));
            let build_copy =
                |stage_path: &str| build_copy_into(destination, &columns, extra_column.as_ref(), stage_path);
            let id = &hash_parts(&[&ingest_options, &build_copy("")])[..12];
            let name = format!("{}__{id}", table.name_prefix);
            let prefix = format!("{PUBLISHED_PREFIX}{}/{id}/", table.destination);
            let copy = build_copy(&format_stage_path(namespace, &prefix));
            let qualified_name = table.dialect.qualify_internal_name(namespace, &name);
            statements.push(create_pipe(&qualified_name, &ingest_options, &copy, &file_format));
            Pipe { name: format_rest_name(namespace, &name), prefix }
        };
        let rows = Some(plan_pipe(&table.name, schema.to_sql_columns(table.dialect)));
        let rejects = has_rejects.then(|| plan_pipe(&table.rejects, table.list_reject_columns()));
        (PipeSet { format: FORMAT_VERSION, schema: schema.clone(), rows, rejects }, statements)
    }
}
