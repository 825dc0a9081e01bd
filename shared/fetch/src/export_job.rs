//! Runs the export job of one item: submits it once, polls its status, and builds the requests for its result.
//!
//! The job's id is stored before the first poll, so any later invocation resumes polling. It is deleted only if the job
//! fails or expires, so that a retry of the slot submits a new job.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::TimeDelta;
use reqwest::StatusCode;
use snowchute_config::template::{JOB_ID, Variable};
use snowchute_config::{Job, Method, ScalarString};

use crate::error::{FetchError, FetchResult, RetryAfter};
use crate::http::client::Client;
use crate::http::request::Request;
use crate::http::url_encoding::format_host_and_path;
use crate::response::inspection_options::InspectionOptions;
use crate::response::page::{Page, PageResult, ResponseOptions, fetch_page};
use crate::state::job_store::{JobStore, SubmittedJob};

const MIN_POLL_DELAY: TimeDelta = TimeDelta::milliseconds(500);
const MAX_POLL_DELAY: TimeDelta = TimeDelta::seconds(30);
/// The run pauses unless this much time would remain for the next poll.
const DEADLINE_MARGIN: Duration = Duration::from_secs(1);
/// `job.failure` replaces the built-in detection of errors in a 200 response.
static NO_EXPECTED_VALUES: BTreeMap<String, ScalarString> = BTreeMap::new();

pub struct ExportJob<'a> {
    pub client: &'a Client<'a>,
    pub config: &'a Job,
    pub store: JobStore<'a>,
    /// The values of all placeholders except `{job_id}`.
    pub variables: &'a [Variable],
}

impl ExportJob<'_> {
    /// Returns the stored job. If there is none, sends `submission` under a lock and stores the new job.
    pub async fn resume_or_submit(&self, submission: &Request) -> FetchResult<SubmittedJob> {
        if let Some(job) = self.store.read_job().await? {
            return Ok(job);
        }
        let lock = self.store.acquire_lock().await?;
        let result = self.submit_unless_stored(submission).await;
        lock.release_lock().await;
        result.map_err(|error| error.with_subject(&format_host_and_path(&submission.url)))
    }

    /// Polls until `job` has succeeded, and returns the first request of each part of its result.
    pub async fn wait_for_result(&self, job: &SubmittedJob) -> FetchResult<Vec<Request>> {
        let variables = [self.variables, &[Variable::new(JOB_ID, &job.id)]].concat();
        let (Job { status_url, status_body, success, failure, timeout, .. }, fetch) = (self.config, self.client.fetch);
        let request = Request::build_get_request(status_url, fetch, &variables)
            .and_then(|request| request.with_body(status_body.as_ref(), fetch, &variables))
            .map_err(FetchError::new_failure)?;
        let mut logged_status = None;
        loop {
            let page = match self.send_job_request(&request).await {
                Ok(page) => page,
                Err(error) => return Err(self.handle_error(job, error).await),
            };
            let status = match page.as_deref().map_or(Ok(None), |page| self.read_status(page)) {
                Ok(status) => status.unwrap_or_else(|| "pending".to_owned()),
                Err(error) => return Err(self.handle_error(job, error).await),
            };
            let description = format!("{} has the status `{}`", describe_job(job), status.escape_debug());
            match page {
                Some(page) if success.contains_text(&status) => {
                    return self.build_result_requests(&page, &request, &variables);
                }
                Some(page) if failure.as_ref().is_some_and(|failure| failure.contains_text(&status)) => {
                    let excerpt = page.metadata.excerpt;
                    return Err(self.abandon_job(job, &format!("{description}, so it failed{excerpt}")).await);
                }
                _ if self.has_timed_out(job) => {
                    let reason = format!("{description} after `fetch.job.timeout`, which is {timeout}, so it expired");
                    return Err(self.abandon_job(job, &reason).await);
                }
                _ if logged_status.as_ref() != Some(&status) => tracing::info!(event = "fetch_job", "{description}"),
                _ => {}
            }
            logged_status = Some(status);
            self.wait_before_poll(job, description).await?;
        }
    }

    /// Converts an `error` in polling `job` or in downloading its result. Abandons the job if it no longer exists or is
    /// older than `timeout`. Rejected credentials do not indicate the job's status.
    pub async fn handle_error(&self, job: &SubmittedJob, error: FetchError) -> FetchError {
        let cause = match &error {
            FetchError::Rejected { status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, .. }
            | FetchError::Failed(_) => match self.has_timed_out(job) {
                true => "expired, because it is older than `fetch.job.timeout`",
                false => return error.with_subject(&describe_job(job)),
            },
            FetchError::Rejected { status: StatusCode::NO_CONTENT, .. } => {
                "has no result; if that means no records, set `fetch.empty_statuses = [204]`"
            }
            FetchError::Rejected { .. } => "has expired or is unavailable",
            _ => return error,
        };
        self.abandon_job(job, &format!("{} {cause}: {}", describe_job(job), snowchute_core::Error::from(error))).await
    }

    async fn submit_unless_stored(&self, submission: &Request) -> FetchResult<SubmittedJob> {
        if let Some(job) = self.store.read_job().await? {
            return Ok(job);
        }
        let page = self.send_job_request(submission).await?;
        let Some((id, page)) = page.as_ref().and_then(|page| Some((read_text(page, &self.config.id)?, page))) else {
            let (path, excerpt) = (&self.config.id, page.as_ref().map_or("", |page| &page.metadata.excerpt));
            return Err(FetchError::new_failure(format!("the response has no `{path}` for `fetch.job.id`{excerpt}")));
        };
        let id = self.client.get_redactor().to_data_redactor().redact_text(id);
        let job = SubmittedJob { id, submitted_at: self.client.clock.get_time(), cursor_limit: page.cursor_limit };
        self.store.write_job(&job).await?;
        tracing::info!(event = "fetch_job", "submitted {}", describe_job(&job));
        Ok(job)
    }

    /// Returns `None` if the response has no content.
    async fn send_job_request(&self, request: &Request) -> FetchResult<Option<Box<Page>>> {
        let inspection =
            InspectionOptions { expect: Some(&NO_EXPECTED_VALUES), job: Some(self.config), ..Default::default() };
        match fetch_page(self.client, request, ResponseOptions { inspection, ..ResponseOptions::default() }).await? {
            PageResult::Page(page) => Ok(Some(page)),
            PageResult::NoContent | PageResult::NotModified => Ok(None),
        }
    }

    /// Returns `None` for a 202 response without a status.
    fn read_status(&self, page: &Page) -> FetchResult<Option<String>> {
        let (path, excerpt) = (&self.config.status, &page.metadata.excerpt);
        match read_text(page, path) {
            None if page.status != StatusCode::ACCEPTED => {
                Err(FetchError::new_failure(format!("the response has no `{path}` for `fetch.job.status`{excerpt}")))
            }
            status => Ok(status.map(|status| self.client.get_redactor().redact_text(status))),
        }
    }

    /// A `result_link` that is null or an empty list means that the result has no records.
    fn build_result_requests(&self, page: &Page, poll: &Request, variables: &[Variable]) -> FetchResult<Vec<Request>> {
        let is_empty_value = |path| page.metadata.get_value(path).is_some_and(|value| !value.is_truthy());
        match (&self.config.result_url, &self.config.result_link) {
            (Some(url), _) => Ok(vec![
                Request::build_get_request(url, self.client.fetch, variables).map_err(FetchError::new_failure)?,
            ]),
            (None, Some(path)) if page.metadata.field_values.is_empty() && !is_empty_value(path) => {
                Err(FetchError::new_failure(format!(
                    "the status response has no URL at `{path}`, which `fetch.job.result_link` names"
                )))
            }
            (None, _) => {
                let links = page.metadata.field_values.iter();
                let urls = links.map(|link| self.client.resolve_link(&page.url, link, "result link"));
                let build_request = |url| Request { method: Method::Get, url, body: None, ..poll.clone() };
                urls.map(|url| url.map(build_request)).collect()
            }
        }
    }

    /// Pauses the run if the next poll would be too close to the deadline.
    async fn wait_before_poll(&self, job: &SubmittedJob, reason: String) -> FetchResult<()> {
        let now = self.client.clock.get_time();
        let default_delay = ((now - job.submitted_at) / 2).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY);
        let delay = self.config.poll_interval.map_or(default_delay, |interval| interval.0);
        let duration = delay.to_std().unwrap_or_default();
        if self.client.deadline.get_remaining_time().is_some_and(|remaining| remaining < duration + DEADLINE_MARGIN) {
            tracing::info!(event = "fetch_job", "{reason}; the next timer or sweep resumes polling");
            return Err(FetchError::RateLimited(RetryAfter { until: now + delay, reason }));
        }
        tokio::time::sleep(duration).await;
        Ok(())
    }

    fn has_timed_out(&self, job: &SubmittedJob) -> bool {
        self.client.clock.get_time() > job.submitted_at + self.config.timeout.0
    }

    /// Deletes the stored `job`, and returns the error that fails its item.
    async fn abandon_job(&self, job: &SubmittedJob, reason: &str) -> FetchError {
        match self.store.delete_job(job).await {
            Ok(()) => FetchError::new_failure(format!("{reason}; a retry of the slot submits a new job")),
            Err(error) => error.into(),
        }
    }
}

fn read_text<'a>(page: &'a Page, path: &str) -> Option<&'a str> {
    page.metadata.get_value(path)?.as_text().filter(|text| !text.is_empty())
}

fn describe_job(job: &SubmittedJob) -> String {
    format!("the job `{}`", job.id.escape_debug())
}
