//! Finds the status of a path from the command line in each step that matches it.

use std::path::Path;

use snowchute_config::Pipeline;
use snowchute_core::{Error, Result};

use super::source_status::{SourceState, SourceStatus};
use super::step::{PipelineStep, StepKind};
use super::step_catalog::StepCatalog;
use crate::sources;

/// Returns the status of the file in `argument` in each step that matches it. Fails if no step does.
pub async fn read_path_statuses(catalog: &StepCatalog, argument: &str) -> Result<Vec<(PipelineStep, SourceStatus)>> {
    let (project, path) = (&*catalog.project, Path::new(argument));
    let is_local = path.is_file();
    let local_file = if is_local { sources::resolve_file(project, path).await? } else { None };
    let mut statuses = Vec::<(PipelineStep, SourceStatus)>::new();
    for step in catalog.list_steps().await? {
        let name = sources::resolve_source_name(project, &step.pipeline, argument);
        if !step.matches_source(&name) {
            continue;
        }
        let external_version = local_file.as_ref().map(|file| file.source.clone());
        let Some(status) = step.read_source_status(&name, external_version).await? else { continue };
        if let StepKind::Route(_) = step.kind {
            // The routing step describes a source only while no table does.
            let is_table =
                |(other, _): &(PipelineStep, _)| other.pipeline.name == step.pipeline.name && !other.is_extraction();
            let is_routed = match step.pipeline.is_routed_by_path() {
                true => status.state != SourceState::Unloaded,
                false => status.state == SourceState::Loaded,
            };
            if is_routed && statuses.iter().any(is_table) {
                continue;
            }
            statuses.retain(|status| !is_table(status));
        }
        statuses.push((step, status));
    }
    if !statuses.is_empty() {
        return Ok(statuses);
    }
    // An argument without a slash or a dot is probably a misspelled pipeline name.
    if !is_local && !argument.contains(['/', '.']) {
        project.config.get_pipeline(argument)?;
    }
    let globs = project.config.pipelines.values().filter_map(|pipeline| pipeline.get_glob());
    let globs = globs.map(|glob| format!("`{glob}`")).collect::<Vec<_>>().join(", ");
    let hint = if globs.is_empty() { String::new() } else { format!("; their `files` are {globs}") };
    let name = sources::resolve_source_name(project, &Pipeline::default(), argument);
    Err(Error::Retryable(format!("no pipeline matches {name}{hint}. After `snowchute load`, pass `--table`")))
}
