//! Loads each new object in the landing bucket. On a timer, sweeps for objects whose events were lost.

use std::sync::Arc;

use async_trait::async_trait;
use snowchute_core::{Deadline, Project, Result};
use snowchute_host::{Handler, Trigger};
use snowchute_load::Loader;

pub struct ObjectCreated(Loader);

impl ObjectCreated {
    pub fn new(project: Arc<Project>) -> Result<Self> {
        Loader::new(project).map(Self)
    }
}

#[async_trait]
impl Handler for ObjectCreated {
    async fn handle_trigger(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        match trigger {
            Trigger::Object { bucket, key } => self.0.handle_object_event(&bucket, &key, deadline).await,
            Trigger::Timer { pipeline, .. } => self.0.handle_timer(pipeline.as_deref(), deadline).await,
        }
    }

    async fn verify_connection(&self, deadline: &Deadline) -> Result<()> {
        let warehouse = self.0.get_warehouse();
        warehouse.extend_deadline(deadline);
        warehouse.query_rows("SELECT 1", "smoke_test").await?;
        Ok(warehouse.verify_session_parameters().await?)
    }
}
