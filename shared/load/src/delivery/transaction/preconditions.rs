//! Checks on a source and its table that precede a conversion.

use std::io::Read;

use snowchute_config::{ChildTable, Delivery, Pipeline, REJECTS_SUFFIX, build_convert_options};
use snowchute_core::storage::BlockingReadContext;
use snowchute_core::{Error, Result};

use crate::context::LoadContext;
use crate::ledger::LedgerFilter;
use crate::schema::{TableSchema, TableState};
use crate::stage::OpenedSource;
use crate::table::Table;
use crate::write_mode::select_strategy;

/// Returns the content hash of the last loaded version of a local file, if that version ends in the middle of a line of
/// this one. It was read while its writer was paused, so its last row may be truncated. Cloud objects are written
/// atomically, so they are not checked.
pub(super) async fn find_truncated_version(
    context: &LoadContext,
    opened_source: &OpenedSource<'_>,
) -> Result<Option<String>> {
    let OpenedSource { bucket, source, .. } = opened_source;
    let is_local_file = bucket.get_location().get_cloud().is_none() && source.directory.is_none();
    let replaces_table = select_strategy(&context.pipeline).get_scope_key().is_some_and(<[String]>::is_empty);
    // The embedded warehouse must decide as Snowpipe delivery does, which has no such check.
    let is_piped = context.pipeline.delivery == Delivery::Snowpipe;
    if !source.is_overwrite || !is_local_file || replaces_table || is_piped {
        return Ok(None);
    }
    let entries = context.table.read_entries(&LedgerFilter::from_name(&source.name)).await?;
    let Some(previous) = entries.into_iter().rfind(|entry| entry.has_rows()) else { return Ok(None) };
    let Some(size) = previous.source_size.filter(|size| (1..source.size).contains(size)) else { return Ok(None) };
    let read_context = BlockingReadContext::default();
    let blob = read_context.open_source(bucket, source);
    let compare_prefix = move || {
        let mut last_byte = [0];
        blob.read_range(size - 1..size)?.read_exact(&mut last_byte)?;
        let is_truncated = last_byte != *b"\n"
            && *blake3::Hasher::new().update_reader(blob.read_range(0..size)?)?.finalize().to_hex()
                == previous.content_hash;
        Ok::<_, std::io::Error>(is_truncated.then_some(previous.content_hash))
    };
    read_context.run_blocking(|| compare_prefix().map_err(|error| Error::from_source("cannot hash", error))).await
}

/// Fails if this table's name is that of another table's rejects table, or if snowchute loads sources into this table's
/// rejects table.
pub(super) async fn check_rejects_name(context: &LoadContext) -> Result<()> {
    let LoadContext { project, pipeline, table, .. } = context;
    let name = pipeline.table.as_ref().map_or("", |table| table.as_str());
    let rejects_name = (pipeline.max_rejected > 0).then(|| format!("{name}{REJECTS_SUFFIX}"));
    for other_name in [name.strip_suffix(REJECTS_SUFFIX), rejects_name.as_deref()].into_iter().flatten() {
        let mut other_pipeline = Pipeline::clone(pipeline);
        other_pipeline.table = other_name.parse().ok();
        let Ok(other) = Table::new(&table.warehouse, &project.config, &other_pipeline) else { continue };
        if table.warehouse.describe_table(&other.ledger.name, &table.label).await?.is_some() {
            return Err(Error::Retryable(format!(
                "cannot load {}: snowchute also loads {}, and a table's rejected rows go to \
                 `<table>{REJECTS_SUFFIX}`; choose another `table`",
                table.label, other.label
            )));
        }
    }
    Ok(())
}

/// Fails if a child table that `state` does not list yet is already loaded in its own right, or has another parent.
pub(super) async fn check_new_children(context: &LoadContext, state: &TableState) -> Result<()> {
    for name in context.pipeline.iter_child_names().filter(|name| !state.schema.child_tables.contains(*name)) {
        let child = context.table.get_child(name);
        child.check_parent(&child.read_table_state().await?)?;
    }
    Ok(())
}

/// Returns whether `select` or a `from` names a column that is not in `schema`, or whether no load has yet
/// confirmed the names of the excluded and hashed fields.
pub(super) fn lacks_configured_column(pipeline: &Pipeline, schema: &TableSchema) -> bool {
    let (columns, unlisted_schema) = (&schema.columns, TableSchema::default());
    let lacks_child_column = |child: &ChildTable| {
        let state = schema.children.get(child.get_name());
        lacks_configured_column(&child.pipeline, state.map_or(&unlisted_schema, |state| &state.schema))
    };
    let options = build_convert_options(pipeline, None);
    let renamed = options.declared.iter().filter(|column| !column.from.is_empty()).map(|column| &column.name);
    (columns.is_empty() && pipeline.has_protected_fields())
        || pipeline.child_tables.iter().any(lacks_child_column)
        || renamed.chain(&options.select).any(|name| columns.iter().all(|column| column.name != *name))
}
