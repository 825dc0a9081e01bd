//! Validates the options that determine which bucket a pipeline reads, and which tables its sources go to.

use snowchute_model::column_names::normalize_name;
use snowchute_model::{Pattern, SHEET_CAPTURE, SheetPattern};

use crate::error::ValidationError;
use crate::pipeline::Pipeline;
use crate::policies::Delivery;
use crate::routing::Routing;
use crate::source::list_capture_columns;
use crate::write_mode::WriteMode;

/// Each process reads the claims of all tables, and each sweep lists the receipts of each.
const MAX_TABLES: usize = 10_000;

pub fn validate_routing(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let raw = &pipeline.raw;
    ValidationError::fail_if(raw.landing.is_some() && raw.files.is_none(), "landing", "requires `files`")?;
    let has_unused_database = raw.snowflake_database.is_some() && !pipeline.has_table();
    ValidationError::fail_if(has_unused_database, "snowflake_database", "requires a `table`")?;
    check_sheet(pipeline)?;
    check_freshness(pipeline)?;
    check_deduplication(pipeline)?;
    if let Some(routing) = &pipeline.routing {
        return check_placeholders(pipeline, routing);
    }
    let message = "requires a `table` with a placeholder, such as `{name}`";
    ValidationError::fail_if(raw.max_tables.is_some(), "max_tables", message)?;
    ValidationError::fail_if(!raw.table_aliases.is_empty(), "table_aliases", message)?;
    ValidationError::fail_if(!raw.adopt_tables.is_empty(), "adopt_tables", message)
}

fn check_sheet(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let raw = &pipeline.raw;
    if let Some(Err(reason)) = raw.sheet.as_deref().map(SheetPattern::parse_option) {
        return ValidationError::fail_if(true, "sheet", reason);
    }
    let path_captures = [pipeline.get_glob(), raw.members.as_ref()].map(list_capture_columns).concat();
    let has_duplicate =
        pipeline.list_sheet_capture_names().iter().any(|name| path_captures.contains(&normalize_name(name)));
    ValidationError::fail_if(has_duplicate, "sheet", "repeats a `{name}` capture of `files` or `members`")
}

fn check_placeholders(pipeline: &Pipeline, routing: &Routing) -> Result<(), ValidationError> {
    ValidationError::fail_if(!pipeline.has_sources(), "table", "a placeholder requires a pipeline with `files`")?;
    let globs = pipeline.get_glob().into_iter().chain(&pipeline.raw.members);
    let mut names: Vec<&str> = globs.flat_map(Pattern::get_capture_names).map(String::as_str).collect();
    ValidationError::fail_if(
        names.contains(&SHEET_CAPTURE) && routing.placeholders.iter().any(|name| name == SHEET_CAPTURE),
        "table",
        "`{sheet}` is the name of a sheet; rename that capture of `files` or `members`",
    )?;
    let sheet_captures = pipeline.list_sheet_capture_names();
    names.extend(sheet_captures.iter().map(String::as_str).chain([SHEET_CAPTURE]));
    routing.placeholders.iter().try_for_each(|name| ValidationError::check_placeholder(name, &names, "table"))?;
    let message = format!("must be from 1 to {MAX_TABLES}");
    ValidationError::fail_if(!(1..=MAX_TABLES).contains(&routing.max_tables), "max_tables", message)
}

fn check_freshness(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let Some(name) = &pipeline.freshness_by else {
        let has_exceptions = !pipeline.freshness_except.is_empty();
        return ValidationError::fail_if(has_exceptions, "freshness_except", "requires `freshness_by`");
    };
    let is_unused = pipeline.freshness.is_none() || !pipeline.has_table();
    ValidationError::fail_if(is_unused, "freshness_by", "requires `freshness` and a `table`")?;
    let placeholders = pipeline.routing.iter().flat_map(|routing| &routing.placeholders);
    ValidationError::fail_if(
        pipeline.get_path_capture_names().iter().chain(placeholders).all(|capture| capture != name),
        "freshness_by",
        format!("`{name}` must be a placeholder of `table`, or a capture of `files` that is constant within a load"),
    )
}

fn check_deduplication(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let fail_if = |is_invalid: bool, message| {
        ValidationError::fail_if(pipeline.deduplicate && is_invalid, "deduplicate", message)
    };
    fail_if(!pipeline.has_table(), "requires a `table`")?;
    fail_if(!pipeline.source.is_named_by_path(), "requires `files`; a fetch already skips an unchanged response")?;
    fail_if(
        !matches!(pipeline.write_mode, WriteMode::Append { .. }),
        "requires the mode `append`; the other modes never repeat a row, and a later copy may revert a change",
    )?;
    fail_if(pipeline.is_multipart(), "compares files, so it cannot be combined with `multipart`")?;
    fail_if(pipeline.delivery == Delivery::Snowpipe, "Snowpipe has no transaction in which to compare two files")
}
