//! Finds the pipeline that reads an inspected file, and the table that the file goes to.

use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Project, Result};
use snowchute_load::{OpenedSource, Stager};
use snowchute_model::quote_prefix;
use snowchute_warehouse::join_with_commas;

use crate::sources::{ResolvedSource, format_object_url, strip_landing};

/// Returns the object at `key` in the first landing bucket that has one.
pub async fn find_landing_object(project: &Project, key: &str) -> Option<ResolvedSource> {
    for bucket in [&project.landing_bucket].into_iter().chain(project.list_landing_buckets()) {
        if let Ok(Some(source)) = bucket.head_object(key).await {
            return Some(ResolvedSource { bucket: bucket.clone(), source, is_download: false });
        }
    }
    None
}

/// Returns whether the name of `resolved` is its key in `landing`.
pub fn is_in_bucket(project: &Project, resolved: &ResolvedSource, landing: &Bucket) -> bool {
    let (url, name) = (format_object_url(resolved.bucket.get_location(), &resolved.source.key), &resolved.source.name);
    url == format_object_url(landing.get_location(), name)
        || strip_landing(project, landing.get_location(), &url) == Some(name)
}

/// Returns the first pipeline that reads `resolved`. If its `table` has placeholders, it is bound to the file's first
/// table.
pub async fn find_pipeline(project: &Arc<Project>, resolved: &ResolvedSource) -> Result<Option<Pipeline>> {
    let name = &resolved.source.name;
    let is_reader = |pipeline: &&Pipeline| {
        pipeline.reads_landing()
            && pipeline.matches_key(name)
            && is_in_bucket(project, resolved, project.get_source_bucket(pipeline))
    };
    let Some(pipeline) = project.config.pipelines.values().find(is_reader) else { return Ok(None) };
    bind_first_table(project, pipeline, name).await.map(Some)
}

/// Binds `pipeline` to the first table of its file `name`, if its `table` has placeholders.
pub async fn bind_first_table(project: &Arc<Project>, pipeline: &Pipeline, name: &str) -> Result<Pipeline> {
    let Some(values) = list_routes(project, pipeline, name).await?.into_iter().next() else {
        return Ok(pipeline.clone());
    };
    pipeline.bind_route(&values).map_err(|reason| Error::new_refusal(format!("{name}: {reason}")))
}

/// Lists the placeholder values of each table of the file `name`, and prints them if there are several.
async fn list_routes(project: &Arc<Project>, pipeline: &Pipeline, name: &str) -> Result<Vec<Vec<String>>> {
    let (Some(routing), bucket) = (&pipeline.routing, project.get_source_bucket(pipeline)) else {
        return Ok(Vec::new());
    };
    let source = bucket.head_object(name).await?.ok_or_else(|| Error::SourceChanged(name.to_owned()))?;
    if let Some(values) = routing.find_values(&pipeline.get_captures(name, source.time)) {
        return Ok(vec![values]);
    }
    let opened_source = OpenedSource::open_source(pipeline, bucket, &source).await?;
    let routes = Stager::new(project).scan_routes(pipeline, &opened_source).await?.routes_with_data;
    if routes.len() > 1 {
        let labels = routes.iter().map(|values| quote_prefix(values.join(" ").as_bytes()));
        print_line!("{name} has a table for each of {}. This is the first.\n", join_with_commas(labels));
    }
    Ok(routes)
}

/// Binds `pipeline`, which has the options of `matched` and those of the command line, to the same table.
pub fn bind_like(pipeline: Pipeline, matched: Option<&Pipeline>) -> Pipeline {
    let owner = matched.and_then(Pipeline::get_table_owner);
    owner.and_then(|owner| pipeline.bind_route(&owner.values).ok()).unwrap_or(pipeline)
}
