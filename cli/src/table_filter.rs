//! Resolves the flag `--table`.

use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::{Project, Result};
use snowchute_load::{Loader, PipelineLoader, PipelineTables};

/// Returns the tables of all pipelines, or only `table`, once for each pipeline that loads it. A table without a
/// pipeline gets one with default options.
pub async fn select_tables(project: &Arc<Project>, table: Option<&str>) -> Result<Vec<PipelineTables>> {
    let loader = Loader::new(project.clone())?;
    let Some(table) = table else { return Ok(loader.get_pipeline_tables().to_vec()) };
    let mut loaders = Vec::new();
    for tables in loader.get_pipeline_tables() {
        loaders.extend(tables.list_loaders().await?);
    }
    loaders.retain(|loader| loads_table(loader, table));
    if loaders.is_empty() {
        loaders.push(build_default_loader(project, table)?);
    }
    Ok(loaders.into_iter().map(PipelineTables::Fixed).collect())
}

pub fn loads_table(loader: &PipelineLoader, table: &str) -> bool {
    loader.pipeline.table.as_ref().is_some_and(|name| table.eq_ignore_ascii_case(name.as_str()))
}

/// Builds the loader of a table that no pipeline loads.
pub fn build_default_loader(project: &Arc<Project>, table: &str) -> Result<Arc<PipelineLoader>> {
    let pipeline = Pipeline::from_options(table, toml::Table::from_iter([("table".to_owned(), table.into())]))?;
    Ok(Arc::new(Loader::new(project.clone())?.build_pipeline_loader(&pipeline)?))
}
