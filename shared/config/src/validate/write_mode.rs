//! Rejects the options that a pipeline's write mode would ignore, or could not apply correctly.

use snowchute_model::column_names::{self, normalize_name};

use crate::deletion::{DeleteMarker, Deletion};
use crate::error::ValidationError;
use crate::pipeline::Pipeline;
use crate::policies::OnOverwrite;
use crate::write_mode::{RowRanking, WriteMode};

const ALLOW_EMPTY_REQUIREMENT: &str = "requires the mode `replace`, or `snapshot = true`";
const UNRANKED_EMPTY_SOURCE: &str = "an empty source has no `order_by` value to rank it by";

pub fn check_write_mode(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let raw = &pipeline.raw;
    match &pipeline.write_mode {
        WriteMode::Append { .. } => {
            let message = "requires the mode `merge`, `replace` or `scd2`";
            // Child rows repeat the `key` in every mode.
            ValidationError::fail_if(!raw.key.is_empty() && raw.child_tables.is_empty(), "key", message)?;
            ValidationError::fail_if(raw.order_by.is_some(), "order_by", message)?;
            ValidationError::fail_if(raw.allow_empty, "allow_empty", ALLOW_EMPTY_REQUIREMENT)?;
            reject_deletion(pipeline)
        }
        WriteMode::Replace { ranking, allow_empty } => {
            check_ranking(pipeline, ranking)?;
            let is_unranked = *allow_empty && !ranking.order_by.is_empty() && pipeline.is_key_from_path();
            ValidationError::fail_if(is_unranked, "allow_empty", UNRANKED_EMPTY_SOURCE)?;
            reject_deletion(pipeline)
        }
        WriteMode::Merge { ranking, deletion, soft_delete } => {
            ValidationError::fail_if(ranking.key.is_empty(), "mode", "`merge` requires a `key`")?;
            let message = "requires `delete_when` or `snapshot = true`";
            ValidationError::fail_if(*soft_delete && !deletion.is_enabled(), "soft_delete", message)?;
            check_ranking(pipeline, ranking)?;
            check_deletion(pipeline, ranking, deletion)
        }
        WriteMode::Scd2 { ranking, deletion } => {
            ValidationError::fail_if(ranking.key.is_empty(), "mode", "`scd2` requires a `key`")?;
            let message = "requires the mode `merge`; `scd2` retains a deleted key's rows, and sets their `_valid_to`";
            ValidationError::fail_if(raw.soft_delete, "soft_delete", message)?;
            check_ranking(pipeline, ranking)?;
            check_deletion(pipeline, ranking, deletion)
        }
    }
}

fn check_ranking(pipeline: &Pipeline, ranking: &RowRanking) -> Result<(), ValidationError> {
    for (path, columns) in [("key", &ranking.key), ("order_by", &ranking.order_by)] {
        let has_duplicate = (1..columns.len()).any(|index| columns[..index].contains(&columns[index]));
        ValidationError::fail_if(has_duplicate, path, "contains a duplicate column")?;
    }
    let is_empty_list = pipeline.raw.order_by.is_some() && ranking.order_by.is_empty();
    ValidationError::fail_if(is_empty_list, "order_by", "must name at least one column")?;
    ValidationError::fail_if(
        pipeline.raw.on_overwrite != OnOverwrite::Refuse,
        "on_overwrite",
        "requires the mode `append`; the other modes keep the newest version",
    )
}

fn reject_deletion(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let (raw, message) = (&pipeline.raw, "requires the mode `merge` or `scd2`");
    ValidationError::fail_if(raw.delete_when.is_some(), "delete_when", message)?;
    ValidationError::fail_if(raw.snapshot, "snapshot", message)?;
    ValidationError::fail_if(raw.soft_delete, "soft_delete", "requires the mode `merge`")
}

fn check_deletion(pipeline: &Pipeline, ranking: &RowRanking, deletion: &Deletion) -> Result<(), ValidationError> {
    let Deletion { condition, is_snapshot, allow_empty } = deletion;
    ValidationError::fail_if(*allow_empty && !is_snapshot, "allow_empty", ALLOW_EMPTY_REQUIREMENT)?;
    ValidationError::fail_if(*allow_empty && !ranking.order_by.is_empty(), "allow_empty", UNRANKED_EMPTY_SOURCE)?;
    ValidationError::fail_if(
        *is_snapshot && pipeline.is_key_from_path(),
        "snapshot",
        "the path provides the entire `key`, so no source can lack a key",
    )?;
    for name in pipeline.columns.keys() {
        let is_reserved = pipeline.write_mode.list_derived_columns().contains(&normalize_name(name).as_str());
        ValidationError::fail_if(is_reserved, &format!("columns.{name}"), "the write mode sets this column")?;
    }
    let Some(condition) = condition else { return Ok(()) };
    ValidationError::fail_if(
        ranking.key.contains(&condition.column) || column_names::METADATA.contains(&condition.column.as_str()),
        "delete_when.column",
        "must not be a column of `key` or a metadata column",
    )?;
    let markers = condition.equals.as_slice();
    ValidationError::fail_if(
        markers.is_empty() || markers.contains(&DeleteMarker::Text(String::new())),
        "delete_when.equals",
        "must not be empty",
    )
}
