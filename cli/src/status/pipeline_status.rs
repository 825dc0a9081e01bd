//! The status of a pipeline, which combines those of its fetch and its steps.

use std::fmt;

use serde::Serialize;
use snowchute_config::{Pipeline, SourceConfig};
use snowchute_core::Result;

use super::fetch_status::FetchStatus;
use super::step::StepKind;
use super::step_catalog::{StepCatalog, StepStatuses};
use super::step_status::StepStatus;

#[derive(Serialize)]
pub struct PipelineStatus {
    pub pipeline: String,
    pub enabled: bool,
    /// Whether the pipeline is disabled, or else no source is refused, failed, stalled or overdue, and no fetch has failed or been missed.
    pub ok: bool,
    pub fetch: Option<FetchStatus>,
    pub extract: Option<StepStatus>,
    pub load: Option<StepStatus>,
}

impl PipelineStatus {
    pub async fn read_status(catalog: &StepCatalog, pipeline: &Pipeline, limit: usize) -> Result<Self> {
        let project = &catalog.project;
        let fetch = match pipeline.source {
            SourceConfig::Files(_) if pipeline.get_sftp().is_none() => None,
            SourceConfig::Files(_) | SourceConfig::Fetch(_) => Some(FetchStatus::read_status(project, pipeline).await?),
        };
        let mut status = Self {
            pipeline: pipeline.name.clone(),
            enabled: pipeline.is_enabled(),
            ok: true,
            fetch,
            extract: None,
            load: None,
        };
        let (StepStatuses { steps, overdue }, mut tables) =
            (catalog.read_statuses(&pipeline.name, limit).await?, Vec::new());
        for (step, step_status) in steps {
            match step.kind {
                StepKind::Extract(..) => status.extract = Some(step_status),
                StepKind::Load(_) => tables.push(step_status),
                StepKind::Route(_) => status.load = Some(step_status.add_tables(std::mem::take(&mut tables), limit)),
            }
        }
        status.load = status.load.or(tables.pop());
        if let Some(last_step) = status.load.as_mut().or(status.extract.as_mut()) {
            last_step.overdue = (!overdue.is_empty()).then(|| overdue.join("\n"));
        }
        status.ok = !status.enabled || status.list_problems().is_empty();
        Ok(status)
    }

    fn list_problems(&self) -> Vec<&'static str> {
        let has_step = |predicate: fn(&StepStatus) -> bool| self.extract.iter().chain(&self.load).any(predicate);
        let problems = [
            ("fetch failed", self.fetch.as_ref().is_some_and(FetchStatus::has_failed_run)),
            ("fetch missed", self.fetch.as_ref().is_some_and(|fetch| fetch.missed_slot.is_some())),
            ("refused", has_step(|step| step.refused > 0)),
            ("failed", has_step(|step| step.failed > 0)),
            ("stalled", has_step(|step| step.stalled > 0)),
            ("overdue", has_step(|step| step.overdue.is_some())),
        ];
        problems.into_iter().filter_map(|(problem, is_present)| is_present.then_some(problem)).collect()
    }
}

impl fmt::Display for PipelineStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.enabled, self.ok) {
            (false, _) => write!(f, "{}: disabled", self.pipeline)?,
            (true, true) => write!(f, "{}: ok", self.pipeline)?,
            (true, false) => write!(f, "{}: {}", self.pipeline, self.list_problems().join(", "))?,
        }
        self.fetch.iter().try_for_each(|fetch| write!(f, "{fetch}"))?;
        self.extract.iter().try_for_each(|step| step.write_summary(f, "archive", "extracted"))?;
        self.load.iter().try_for_each(|step| step.write_summary(f, "source", "loaded"))
    }
}
