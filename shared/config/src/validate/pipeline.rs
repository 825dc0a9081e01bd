//! Validates the options of one pipeline against each other.

use chrono::format::StrftimeItems;
use snowchute_model::ColumnType;
use snowchute_model::column_names::{self, normalize_name};

use super::child_tables::check_child_tables;
use super::fetch::validate_fetch;
use super::fixed_width::check_fixed_width;
use super::routing::validate_routing;
use super::sftp::{reject_sftp_options, validate_sftp};
use super::transforms::check_transforms;
use super::write_mode::check_write_mode;
use crate::error::ValidationError;
use crate::pgp::Pgp;
use crate::pipeline::Pipeline;
use crate::policies::Delivery;
use crate::raw_pipeline::RawPipeline;
use crate::sftp_source::is_sftp_url;
use crate::source::{FileGrouping, SourceConfig, list_capture_columns};

/// Checks the rules that do not depend on the rest of the config.
pub fn validate_pipeline(pipeline: &Pipeline) -> Result<(), ValidationError> {
    check_source(pipeline)?;
    check_timezone(pipeline)?;
    check_write_mode(pipeline)?;
    check_delivery(pipeline)?;
    check_grouping(pipeline)?;
    check_hooks(pipeline)?;
    pipeline.raw.pgp.iter().try_for_each(Pgp::validate_options)?;
    validate_routing(pipeline)?;
    check_reader_options(pipeline)?;
    check_fixed_width(pipeline)?;
    check_child_tables(pipeline)?;
    for child in &pipeline.child_tables {
        let result = check_transforms(&child.pipeline).and_then(|()| check_columns(&child.pipeline));
        result.map_err(|error| error.prefix_path(&format!("child_tables.{}", child.template)))?;
    }
    check_transforms(pipeline)?;
    check_columns(pipeline)
}

fn check_source(pipeline: &Pipeline) -> Result<(), ValidationError> {
    if let Some(fetch) = pipeline.raw.fetch.as_ref().filter(|fetch| is_sftp_url(&fetch.url)) {
        return validate_sftp(&pipeline.raw, fetch);
    }
    match &pipeline.source {
        SourceConfig::Files(_) => Ok(()),
        SourceConfig::Fetch(source) => {
            reject_sftp_options(&source.request)?;
            ValidationError::fail_if(pipeline.raw.files.is_some(), "fetch", "set `files` or `fetch`, not both")?;
            ValidationError::fail_if(pipeline.raw.extract_to.is_some(), "extract_to", "requires `files`")?;
            validate_fetch(&source.request, pipeline).map_err(|error| error.prefix_path("fetch"))
        }
    }
}

fn check_delivery(pipeline: &Pipeline) -> Result<(), ValidationError> {
    match pipeline.delivery {
        Delivery::Transaction => {
            ValidationError::fail_if(pipeline.auto_ingest, "auto_ingest", "requires `delivery = \"snowpipe\"`")
        }
        Delivery::Snowpipe => {
            let message = "Snowpipe only appends, so it cannot replace, merge or keep history";
            ValidationError::fail_if(pipeline.write_mode.can_delete_rows(), "delivery", message)?;
            let message = "Snowpipe has no transaction for `before_sql` or `after_sql` to run in";
            ValidationError::fail_if(pipeline.has_hooks(), "delivery", message)
        }
    }
}

fn check_timezone(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let has_times = pipeline.schedule.is_some()
        || pipeline.get_fetch().is_some_and(|fetch| fetch.depends_on_slot() || !fetch.for_each.is_empty());
    let message = "requires a `schedule`, or a `fetch` with `{slot}` or `for_each`";
    ValidationError::fail_if(pipeline.timezone.is_some() && !has_times, "timezone", message)
}

/// Checks `multipart` and `completion_marker`.
fn check_grouping(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let RawPipeline { multipart, completion_marker, .. } = &*pipeline.raw;
    let path = match (multipart, completion_marker) {
        (None, None) => return Ok(()),
        (None, Some(_)) => "completion_marker",
        (Some(_), _) => "multipart",
    };
    let files = match &pipeline.source {
        SourceConfig::Files(files) => files,
        SourceConfig::Fetch(_) => {
            return ValidationError::fail_if(true, path, "requires `files`; a fetch is always one load");
        }
    };
    ValidationError::fail_if(!pipeline.has_table(), path, "requires a `table`")?;
    if *multipart == Some(false) {
        let message = "`false` has an effect only in the mode `replace`, or with `snapshot = true`";
        ValidationError::fail_if(!pipeline.write_mode.deletes_absent_rows(), path, message)?;
        ValidationError::fail_if(completion_marker.is_some(), "completion_marker", "requires `multipart = true`")?;
    }
    let FileGrouping::PerDirectory { completion_marker } = &files.grouping else { return Ok(()) };
    ValidationError::fail_if(
        completion_marker.as_ref().is_some_and(|name| name.is_empty() || name.contains(['/', '*', '?'])),
        "completion_marker",
        "must be a file name, such as `_SUCCESS`",
    )?;
    ValidationError::fail_if(
        pipeline.delivery == Delivery::Snowpipe,
        path,
        "Snowpipe loads files individually, so it cannot commit a directory atomically",
    )?;
    ValidationError::fail_if(
        files.extract_to.is_some(),
        path,
        "`extract_to` handles each archive separately; move it to a separate pipeline",
    )
}

fn check_hooks(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let captures = pipeline.get_path_capture_names().iter().map(String::as_str);
    let allowed_names: Vec<&str> = ["table", "load_id", "source"].into_iter().chain(captures).collect();
    for (path, hook) in [("before_sql", &pipeline.before_sql), ("after_sql", &pipeline.after_sql)] {
        for name in hook.iter().flat_map(|hook| hook.iter_placeholders()) {
            ValidationError::check_placeholder(name, &allowed_names, path)?;
        }
    }
    Ok(())
}

fn check_reader_options(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let (raw, file_captures) = (&pipeline.raw, list_capture_columns(pipeline.get_glob()));
    let has_duplicate = list_capture_columns(raw.members.as_ref()).iter().any(|name| file_captures.contains(name));
    ValidationError::fail_if(has_duplicate, "members", "repeats a `{name}` capture of `files`")?;
    let special_bytes = [raw.quote.map_or(Some(b'"'), |quote| quote.0), raw.escape.and_then(|escape| escape.0)];
    let mut delimiter_bytes = raw.delimiter.iter().flat_map(|delimiter| delimiter.0.bytes());
    let has_conflict = delimiter_bytes.any(|byte| special_bytes.contains(&Some(byte)));
    ValidationError::fail_if(has_conflict, "delimiter", "must differ from `quote` and `escape`")?;
    ValidationError::fail_if(raw.entries.len() == 1, "entries", "must list at least a key column and a value column")?;
    ValidationError::fail_if(raw.raw && !raw.entries.is_empty(), "entries", "cannot be combined with `raw`")?;
    let has_empty_segment = raw.records.as_ref().is_some_and(|path| path.split('.').any(str::is_empty));
    ValidationError::fail_if(has_empty_segment, "records", "must be a dotted path, such as `data.items`")?;
    for (path, format) in [("date_format", &raw.date_format), ("timestamp_format", &raw.timestamp_format)] {
        let is_invalid = |format: &String| !format.contains('%') || StrftimeItems::new(format).parse().is_err();
        let message = "must be a strftime format, such as `%d/%m/%Y`";
        ValidationError::fail_if(format.as_ref().is_some_and(is_invalid), path, message)?;
    }
    Ok(())
}

fn check_columns(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let mut visited_columns = Vec::new();
    for (name, options) in &pipeline.columns {
        let (path, column) = (format!("columns.{name}"), normalize_name(name));
        let is_reserved = column_names::METADATA.contains(&column.as_str());
        ValidationError::fail_if(is_reserved, &path, "this name is reserved for a metadata column")?;
        let message = format!("another key also configures the column `{column}`");
        ValidationError::fail_if(visited_columns.contains(&column), &path, message)?;
        let is_text = matches!(options.column_type, Some(ColumnType::Text(_)));
        ValidationError::fail_if(options.allow_cast && !is_text, &path, "`allow_cast` requires `type = \"text\"`")?;
        visited_columns.push(column);
    }
    Ok(())
}
