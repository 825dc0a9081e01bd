//! Loads each object that lands, and on a timer sweeps for those that events missed.

use std::process::ExitCode;

use async_trait::async_trait;
use snowchute_core::{Deadline, Result};
use snowchute_host::{Handler, Trigger};
use snowchute_load::Loader;

struct ObjectCreated(Loader);

#[async_trait]
impl Handler for ObjectCreated {
    async fn handle(&self, trigger: Trigger, deadline: &Deadline) -> Result<()> {
        match trigger {
            Trigger::Object { bucket, key } => self.0.on_object(&bucket, &key, deadline).await,
            Trigger::Timer { pipeline, .. } => self.0.on_timer(pipeline.as_deref(), deadline).await,
        }
    }
}

fn main() -> ExitCode {
    snowchute_host::serve(|project| Loader::new(project).map(ObjectCreated))
}
