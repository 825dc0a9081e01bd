//! The state that all checks share: the reporter, and the run's files in the work bucket.

use std::fmt::Display;
use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::{Error, ObjectVersion, Project, Result, generate_unique_suffix};
use snowchute_load::{OpenedSource, STAGING_PREFIX, StagedLoad, Stager, TableSchema};

/// In each variant, `subject` is the operation that was checked.
pub enum CheckResult {
    Passed {
        subject: String,
    },
    /// `fix` is the grant or config change that removes `cause`.
    Failed {
        subject: String,
        cause: String,
        fix: String,
    },
    /// A fact about the account, which neither passes nor fails.
    Observation(String),
}

pub struct CheckContext<'a> {
    pub project: &'a Arc<Project>,
    /// A random identifier, which is part of the name of every object that the run creates.
    pub run_name: String,
    /// The run's prefix in the work bucket. A lifecycle rule deletes the objects that an interrupted run leaves there.
    pub prefix: String,
    report: &'a dyn Fn(CheckResult),
}

impl<'a> CheckContext<'a> {
    pub fn new(project: &'a Arc<Project>, report: &'a dyn Fn(CheckResult)) -> Self {
        let run_name = format!("snowchute_doctor_{}", &generate_unique_suffix()[..8]);
        Self { project, prefix: format!("{STAGING_PREFIX}{run_name}/"), run_name, report }
    }

    /// Reports a check, and returns whether it passed.
    pub fn report_check<T>(&self, subject: impl Display, result: Result<T, impl Display>, fix: impl Display) -> bool {
        let subject = subject.to_string();
        (self.report)(match &result {
            Ok(_) => CheckResult::Passed { subject },
            Err(cause) => CheckResult::Failed { subject, cause: cause.to_string(), fix: fix.to_string() },
        });
        result.is_ok()
    }

    pub fn report_observation(&self, text: String) {
        (self.report)(CheckResult::Observation(text));
    }

    /// Reports the deletion of `object_name` only if it failed.
    pub fn report_cleanup(&self, object_name: impl Display, result: Result<(), impl Display>) {
        if result.is_err() {
            self.report_check(format!("remove {object_name}"), result, "remove it manually");
        }
    }

    /// Writes `text` to the file `name` under the run's prefix, and returns its version.
    pub async fn write_source(&self, name: &str, text: &str) -> Result<ObjectVersion> {
        let (work_bucket, key) = (&self.project.work_bucket, format!("{}{name}", self.prefix));
        work_bucket.put_object(&key, text.to_owned().into()).await?;
        work_bucket.head_object(&key).await?.ok_or(Error::SourceChanged(key))
    }

    /// Writes a source file, and stages it under the run's prefix.
    pub async fn stage_source(&self, pipeline: &Pipeline, name: &str, text: &str) -> Result<StagedLoad> {
        let source = self.write_source(name, text).await?;
        let opened_source = OpenedSource::open_source(pipeline, &self.project.work_bucket, &source).await?;
        Stager::new(self.project).stage_source(pipeline, &opened_source, &TableSchema::default(), &self.prefix).await
    }

    /// Deletes the objects under `prefix` in the work bucket, and reports a failure to do so.
    pub async fn delete_prefix(&self, prefix: &str) {
        let work_bucket = &self.project.work_bucket;
        self.report_cleanup(
            format!("{}/{prefix}", work_bucket.get_location()),
            work_bucket.delete_prefix(prefix).await,
        );
    }
}

/// Builds a pipeline for a check from `options`, which are in TOML. An empty string is the default pipeline.
pub fn build_pipeline(options: &str) -> Result<Pipeline> {
    Ok(Pipeline::from_toml("doctor", options)?)
}

/// Fails with `message` unless `condition` is true.
pub fn ensure_condition(condition: bool, message: impl Into<String>) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Retryable(message.into())) }
}
