//! Opens the data that a pipeline would load next, without storing it.

use std::path::Path;
use std::sync::Arc;

use snowchute_config::{Location, Pipeline, SourceConfig};
use snowchute_core::directory::{find_source, resolve_parts};
use snowchute_core::receipts::ReceiptState;
use snowchute_core::storage::BlockingReadContext;
use snowchute_core::sweep::SourceInventory;
use snowchute_core::{Error, ObjectVersion, Project, Result};
use snowchute_extract::Extractor;
use snowchute_load::Loader;
use snowchute_model::Input;

use super::matching::bind_first_table;

pub struct NextSource {
    /// One input, or the parts of a directory.
    pub inputs: Vec<Input>,
    /// It is bound to the source's table, if its `table` has placeholders.
    pub pipeline: Pipeline,
    /// The text encoding that an HTTP response declared.
    pub charset: Option<String>,
}

/// Returns `None` if `pipeline` has no data. A response is downloaded to `scratch_directory`.
pub async fn open_next_source(
    project: &Arc<Project>,
    pipeline: &Pipeline,
    read_context: &BlockingReadContext,
    scratch_directory: &Path,
) -> Result<Option<NextSource>> {
    match &pipeline.source {
        SourceConfig::Fetch(_) => open_first_page(project, pipeline, read_context, scratch_directory).await,
        SourceConfig::Files(_) if pipeline.get_sftp().is_some() => open_remote_file(project, pipeline).await,
        SourceConfig::Files(_) => open_next_object(project, pipeline, read_context).await,
    }
}

async fn open_first_page(
    project: &Project,
    pipeline: &Pipeline,
    read_context: &BlockingReadContext,
    scratch_directory: &Path,
) -> Result<Option<NextSource>> {
    let bucket = project.open_bucket(&Location::Directory(scratch_directory.to_owned()))?;
    let Some(page) = snowchute_fetch::download_first_page(project, pipeline, &bucket).await? else { return Ok(None) };
    let input = Input {
        source: page.name.as_str().into(),
        captures: [pipeline.get_captures(&page.name, project.clock.get_time()), page.captures].concat(),
        blob: read_context.open_immutable(&bucket, &page.key, page.size),
        name: page.name,
    };
    Ok(Some(NextSource { inputs: vec![input], pipeline: pipeline.clone(), charset: page.charset }))
}

async fn open_remote_file(project: &Project, pipeline: &Pipeline) -> Result<Option<NextSource>> {
    let Some(input) = snowchute_sftp::open_next_file(project, pipeline).await? else { return Ok(None) };
    let pipeline = match pipeline.routing.as_ref().and_then(|routing| routing.find_values(&input.captures)) {
        Some(values) => pipeline.bind_route(&values).map_err(Error::new_refusal)?,
        None => pipeline.clone(),
    };
    Ok(Some(NextSource { inputs: vec![input], pipeline, charset: None }))
}

async fn open_next_object(
    project: &Arc<Project>,
    pipeline: &Pipeline,
    read_context: &BlockingReadContext,
) -> Result<Option<NextSource>> {
    let bucket = project.get_source_bucket(pipeline);
    let Some(key) = select_next_key(&list_inventories(project, pipeline).await?) else { return Ok(None) };
    let source = find_source(bucket, pipeline, &key).await?.ok_or(Error::SourceChanged(key))?;
    let mut objects = resolve_parts(bucket, &source).await?;
    objects.extend(objects.is_empty().then(|| source.clone()));
    let open_input = |object: &ObjectVersion| Input {
        name: object.name.clone(),
        source: source.name.as_str().into(),
        captures: pipeline.get_captures(&object.key, source.time),
        blob: read_context.open_source(bucket, object),
    };
    let inputs = objects.iter().map(open_input).collect();
    Ok(Some(NextSource {
        inputs,
        pipeline: bind_first_table(project, pipeline, &objects[0].key).await?,
        charset: None,
    }))
}

async fn list_inventories(project: &Arc<Project>, pipeline: &Pipeline) -> Result<Vec<SourceInventory>> {
    let loader = Loader::new(project.clone())?;
    match loader.get_pipeline_tables().iter().find(|tables| tables.get_pipeline().name == pipeline.name) {
        Some(tables) => {
            let inventory = tables.list_inventory().await?;
            Ok(inventory.tables.into_iter().map(|table| table.inventory).chain([inventory.unrouted]).collect())
        }
        None => Ok(vec![Extractor::new(project.clone())?.list_inventory(pipeline).await?]),
    }
}

/// Returns the key of the oldest source that is pending or refused, or else of the newest source.
fn select_next_key(inventories: &[SourceInventory]) -> Option<String> {
    let (mut processed, mut unprocessed) = (Vec::new(), Vec::new());
    for inventory in inventories {
        for source in &inventory.sources {
            match inventory.find_final_receipt(source, "").map(|receipt| &receipt.state) {
                None | Some(ReceiptState::Refused(_)) => unprocessed.push((source.time, &source.key)),
                Some(_) => processed.push((source.time, &source.key)),
            }
        }
    }
    unprocessed.into_iter().min().or(processed.into_iter().max()).map(|(_, key)| key.clone())
}
