//! Decides which pipelines handle a storage event or a timer.

use snowchute_config::Pipeline;

use crate::project::Project;
use crate::storage::Mirror;

/// Returns the name of the source that `pipeline` must process for an event about `object` in `bucket`.
///
/// Returns `None` if `pipeline` does not match the object, is disabled, or processes its files only on its own schedule.
pub fn find_event_source(project: &Project, pipeline: &Pipeline, bucket: &str, object: &str) -> Option<String> {
    let key: &str = match pipeline.get_sftp() {
        Some(sftp) => {
            let entry_key = project.work_bucket.get_location().strip_bucket_prefix(bucket, object)?;
            &Mirror::new(&project.work_bucket, &sftp.mirror_id).parse_entry_name(entry_key)?
        }
        None => project.get_source_bucket(pipeline).get_location().strip_bucket_prefix(bucket, object)?,
    };
    let handles_events = pipeline.is_enabled() && !pipeline.is_schedule_only();
    (handles_events && pipeline.is_part_or_marker(key)).then(|| pipeline.resolve_source_name(key))
}

/// What a timer does for one pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerAction {
    /// The timer belongs to another pipeline, or this one is disabled.
    Skip,
    /// Only maintenance runs, because the pipeline processes its sources on its own schedule.
    Maintain,
    /// The pending sources are processed, and maintenance runs.
    Sweep,
}

/// `timer_pipeline` names the pipeline whose timer fired. It is `None` for the sweep timer, which all pipelines share.
pub fn select_timer_action(pipeline: &Pipeline, timer_pipeline: Option<&str>) -> TimerAction {
    match timer_pipeline {
        _ if !pipeline.is_enabled() => TimerAction::Skip,
        Some(name) if name != pipeline.name => TimerAction::Skip,
        None if pipeline.is_schedule_only() => TimerAction::Maintain,
        Some(_) | None => TimerAction::Sweep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_scheduled_pipeline_only_on_its_own_timer() {
        let select_actions = |options: &str| {
            let pipeline =
                Pipeline::from_toml("orders", &format!("files = '*.csv'\ntable = 'orders'\n{options}")).unwrap();
            [None, Some("orders"), Some("other")].map(|timer_pipeline| select_timer_action(&pipeline, timer_pipeline))
        };
        assert_eq!(select_actions(""), [TimerAction::Sweep, TimerAction::Sweep, TimerAction::Skip]);
        assert_eq!(
            select_actions("schedule = '0 6 * * *'"),
            [TimerAction::Maintain, TimerAction::Sweep, TimerAction::Skip]
        );
    }
}
