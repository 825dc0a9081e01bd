//! Locates the source of a recorded load, and converts it again.

use std::path::Path;

use snowchute_config::{Location, Pipeline};
use snowchute_core::directory::find_source;
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, ObjectVersion, Result};

use crate::context::LoadContext;
use crate::schema::TableSchema;
use crate::stage::{OpenedSource, STAGING_PREFIX, Stager};
use crate::staged_load::StagedLoad;

/// The current version of a source, with the pipeline that reads it.
pub struct LocatedSource<'a> {
    pub pipeline: &'a Pipeline,
    pub bucket: Bucket,
    pub source: ObjectVersion,
}

impl LocatedSource<'_> {
    /// Converts the source for a table that has `schema`. Returns `None` if it is refused, or has changed meanwhile.
    pub async fn try_stage(&self, stager: &Stager, schema: &TableSchema) -> Result<Option<StagedLoad>> {
        let conversion = async {
            let opened_source = OpenedSource::open_source(self.pipeline, &self.bucket, &self.source).await?;
            stager.stage_source(self.pipeline, &opened_source, schema, STAGING_PREFIX).await
        };
        match conversion.await {
            Err(Error::Refused { .. } | Error::SourceChanged(_)) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// Returns the current version of the source called `name`, regardless of which pipeline or command loaded it.
pub async fn locate_source<'a>(context: &'a LoadContext, name: &str) -> Result<Option<LocatedSource<'a>>> {
    let project = &context.project;
    if let Some(pipeline) = context.list_table_pipelines().find(|pipeline| pipeline.matches_key(name)) {
        let bucket = project.get_source_bucket(pipeline).clone();
        let source = find_source(&bucket, pipeline, name).await?;
        return Ok(source.map(|source| LocatedSource { pipeline, bucket, source }));
    }
    // `snowchute load` names a file by its key in the landing bucket, or else by its path or URL.
    let (directory, file_name) = name.rsplit_once('/').unwrap_or((".", name));
    if file_name.is_empty() || !context.pipeline.source.is_named_by_path() {
        return Ok(None);
    }
    let mut candidates = Vec::new();
    if !name.contains("://") && Path::new(name).is_relative() {
        candidates.push((project.landing_bucket.clone(), name));
    }
    if let Ok(location) = directory.parse::<Location>() {
        candidates.push((project.open_bucket(&location)?, file_name));
    }
    for (bucket, key) in candidates {
        if let Some(mut source) = bucket.head_object(key).await? {
            source.name = name.to_owned();
            return Ok(Some(LocatedSource { pipeline: &context.pipeline, bucket, source }));
        }
    }
    Ok(None)
}
