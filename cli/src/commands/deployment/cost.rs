//! Describes how often each pipeline resumes the warehouse, which is most of the cost of a deployment.

use snowchute_config::{Delivery, FileSource, Pipeline, SourceConfig};
use snowchute_core::Config;

use crate::console::format_count;

pub fn list_cost_notes(config: &Config) -> Vec<String> {
    let uses_warehouse = |pipeline: &&Pipeline| pipeline.has_table() && pipeline.delivery == Delivery::Transaction;
    config
        .pipelines
        .values()
        .filter(uses_warehouse)
        .map(|pipeline| format!("{}: {}", pipeline.name, describe_resume_frequency(pipeline)))
        .collect()
}

fn describe_resume_frequency(pipeline: &Pipeline) -> String {
    let only_appends = !pipeline.write_mode.can_delete_rows() && !pipeline.has_hooks();
    match (&pipeline.schedule, &pipeline.source) {
        (Some(schedule), _) => {
            let slot_count =
                schedule.get_pattern().minutes.values().len() * schedule.get_pattern().hours.values().len();
            format!("at most {} a day, on its schedule.", format_count(slot_count as u64, "time"))
        }
        (None, SourceConfig::Fetch(_) | SourceConfig::Files(FileSource { sftp: Some(_), .. })) => {
            "only when you fetch it, since it has no `schedule`.".to_owned()
        }
        (None, SourceConfig::Files(_)) => {
            let snowpipe_hint = if only_appends { ", and `delivery = \"snowpipe\"` only for new columns" } else { "" };
            format!("on every file. A `schedule` would resume it once per slot{snowpipe_hint}.")
        }
    }
}
