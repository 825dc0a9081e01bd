//! Extracts each new archive in the landing bucket. On a timer, sweeps for archives whose events were lost.

use std::sync::Arc;

use async_trait::async_trait;
use snowchute_core::{Deadline, Project, Result};
use snowchute_extract::Extractor;
use snowchute_host::{Handler, Trigger};

pub struct ZipExtract(Extractor);

impl ZipExtract {
    pub fn new(project: Arc<Project>) -> Result<Self> {
        Extractor::new(project).map(Self)
    }
}

#[async_trait]
impl Handler for ZipExtract {
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        match trigger {
            Trigger::Object { bucket, key } => self.0.handle_object_event(&bucket, &key, deadline).await,
            Trigger::Timer { pipeline, .. } => self.0.handle_timer(pipeline.as_deref(), deadline).await,
        }
    }
}
