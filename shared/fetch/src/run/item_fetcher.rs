//! Fetches all pages of one item, directly or through an export job.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{DateTime, Utc};
use snowchute_config::template::{CURSOR, Variable};
use snowchute_config::{Job, hash_parts};
use snowchute_core::Project;
use snowchute_core::storage::Bucket;

use crate::cursor;
use crate::error::{FetchError, FetchResult};
use crate::export_job::ExportJob;
use crate::fan_out::Item;
use crate::feed::{Feed, WriteSemantics};
use crate::http::client::Client;
use crate::http::request::Request;
use crate::pagination::paginator::Paginator;
use crate::pagination::request_id::compute_request_id;
use crate::redaction::format_placeholder;
use crate::response::inspection_options::{FieldSelection, InspectionOptions};
use crate::response::page::ResponseOptions;
use crate::run::start::RunStart;
use crate::state::checkpoint::{CheckpointStore, PageCheckpoint};
use crate::state::slot_manifests::FetchedItem;

/// The largest response of a format 1 manifest that is read back to compare it with a new one.
const MAX_COMPARED_BYTES: u64 = 64 << 20;

/// The state that the concurrent requests of a run share.
pub struct ItemFetcher<'a> {
    pub project: &'a Project,
    pub feed: Feed<'a>,
    pub client: &'a Client<'a>,
    pub slot: DateTime<Utc>,
    pub start: &'a RunStart<'a>,
    pub checkpoint_store: &'a CheckpointStore<'a>,
    pub response_bucket: &'a Bucket,
    /// Whether any response of the feed has had a value at `records`.
    pub has_matched_records: AtomicBool,
    /// Whether only the first page of each request is fetched.
    pub is_preview: bool,
}

impl ItemFetcher<'_> {
    /// Fetches and stores the pages of `item`, resuming from its checkpoints.
    pub async fn fetch_item(&self, item: &Item) -> FetchResult<FetchedItem> {
        let (fetch, item_id) = (self.feed.fetch, item.compute_id());
        let stored_cursor = self.start.state.cursors.get(&item_id).cloned();
        let variables = self.build_variables(item, stored_cursor.as_deref())?;
        let paginator = Paginator {
            client: self.client,
            checkpoint_store: self.checkpoint_store,
            checkpoint_scope: item.listing.as_ref().map_or("", |listing| &listing.checkpoint_id),
            item,
            first_request: Request::new(fetch, &variables).map_err(FetchError::new_failure)?,
            options: self.build_response_options(item, &item_id),
            destination: Some((self.response_bucket, &self.start.manifests)),
            has_matched_records: &self.has_matched_records,
            is_preview: self.is_preview,
        };
        let pages = match &fetch.job {
            Some(job) => self.fetch_job_result(job, &paginator, &variables).await?,
            None => paginator.fetch_all_pages().await?,
        };
        // Checkpointed pages did not pass through `check_records` in this invocation.
        self.has_matched_records.fetch_or(pages.iter().any(|page| page.response.is_some()), Ordering::Relaxed);
        let max_cursor = pages.iter().map(|page| page.cursor.clone()).fold(None, cursor::select_max_cursor);
        let mut fetched_item = FetchedItem {
            item_id,
            label: item.format_label(),
            listing_cursor: self.select_listing_cursor(item, max_cursor.as_ref())?,
            cursor: cursor::select_max_cursor(stored_cursor, max_cursor)
                .filter(|_| fetch.has_request_placeholder(CURSOR)),
            responses: pages.iter().filter_map(|page| page.response.clone()).collect(),
            ..FetchedItem::default()
        };
        if let Some(page) = pages.first().filter(|_| fetch.skips_unchanged()) {
            self.skip_if_unchanged(&paginator.first_request.compute_hash(), page, &mut fetched_item).await?;
        }
        Ok(fetched_item)
    }

    /// Runs the job that the first request of `submission` submits, and fetches its result with the same options.
    async fn fetch_job_result(
        &self,
        config: &Job,
        submission: &Paginator<'_>,
        variables: &[Variable],
    ) -> FetchResult<Vec<PageCheckpoint>> {
        let Paginator { item, first_request, options, checkpoint_scope, .. } = submission;
        let scope = format!("{}{checkpoint_scope}", self.start.manifests.generation.as_str());
        let submission_id =
            compute_request_id(&item.compute_id(), first_request, &InspectionOptions::default(), &scope);
        let store = self.checkpoint_store.open_job_store(&submission_id);
        let export = ExportJob { client: self.client, config, store, variables };
        let job = export.resume_or_submit(first_request).await?;
        let cursor_limit = options.cursor_limit.or(Some(job.cursor_limit));
        let options = ResponseOptions { requires_content: true, cursor_limit, ..*options };
        let mut pages = Vec::new();
        for first_request in export.wait_for_result(&job).await? {
            let paginator = Paginator { first_request, options, checkpoint_scope: &job.id, ..*submission };
            match paginator.fetch_all_pages().await {
                Ok(result_pages) if self.is_preview => return Ok(result_pages),
                Ok(result_pages) => pages.extend(result_pages),
                Err(error) => return Err(export.handle_error(&job, error).await),
            }
        }
        Ok(pages)
    }

    fn build_response_options(&self, item: &Item, item_id: &str) -> ResponseOptions<'_> {
        let Feed { pipeline, fetch, .. } = self.feed;
        let dependent_listing = item.listing.as_ref().filter(|listing| listing.lacks_cursor_field);
        let provides_cursor = dependent_listing.is_some() || fetch.has_request_placeholder(CURSOR);
        let cursor_field = fetch.incremental.as_ref().filter(|_| provides_cursor).map(|incremental| &incremental.field);
        let inspection = InspectionOptions {
            reader: Some(&pipeline.reader),
            has_protected_fields: pipeline.has_protected_fields(),
            records: pipeline.reader.records.as_ref(),
            paging: fetch.paging.as_ref(),
            expect: fetch.expect.as_ref(),
            field: cursor_field.map_or(FieldSelection::None, FieldSelection::Max),
            ..InspectionOptions::default()
        };
        ResponseOptions {
            inspection,
            stores_empty: self.should_store_empty(),
            empty_statuses: &fetch.empty_statuses,
            previous_validator: self.start.state.validators.get(item_id).filter(|_| fetch.skips_unchanged()),
            cursor_limit: dependent_listing.and_then(|listing| listing.cursor_limit),
            ..ResponseOptions::default()
        }
    }

    /// Returns `cursor` if the listing of `item` lacks the cursor field. Fails unless it is a time or the listed value,
    /// because any other value may have grown after the listing, and would then skip the changes in between.
    fn select_listing_cursor(&self, item: &Item, cursor: Option<&String>) -> FetchResult<Option<String>> {
        let listing = item.listing.as_ref().filter(|listing| listing.lacks_cursor_field);
        let (Some(listing), Some(incremental), Some(cursor)) = (listing, &self.feed.fetch.incremental, cursor) else {
            return Ok(None);
        };
        let (name, field) = (&listing.name, &incremental.field);
        if cursor::is_time(field, cursor) || item.values.contains(&(name.clone(), cursor.clone())) {
            return Ok(Some(cursor.clone()));
        }
        Err(FetchError::new_failure(format!(
            "the records of `for_each.{name}` have no `{field}`, and in the responses it is not a time; set \
             `incremental.field` to a field of the listing"
        )))
    }

    /// Treats a response with the same bytes as the previous slot's response like a 304.
    async fn skip_if_unchanged(
        &self,
        request_hash: &str,
        page: &PageCheckpoint,
        fetched_item: &mut FetchedItem,
    ) -> FetchResult<()> {
        let mut previous_digest = self.start.state.response_digests.get(&fetched_item.item_id).cloned();
        fetched_item.validator.clone_from(&page.validator);
        let (Some(response), Some(content_hash)) = (&page.response, &page.content_hash) else {
            fetched_item.response_digest = previous_digest.filter(|_| page.validator.is_some());
            return Ok(());
        };
        // Format 1 stored no digests. Without `{slot}` or `{cursor}`, the request is the same in every slot.
        let fetch = self.feed.fetch;
        if previous_digest.is_none()
            && !fetch.depends_on_slot()
            && fetch.incremental.is_none()
            && let Some(previous_response) = self
                .start
                .previous_manifests
                .as_ref()
                .and_then(|previous| previous.find_response(&fetched_item.item_id))
            && previous_response.size == response.size
            && previous_response.size <= MAX_COMPARED_BYTES
        {
            let bytes = self.project.work_bucket.get_object(&previous_response.key).await?;
            previous_digest = bytes.map(|bytes| hash_parts(&[request_hash, &blake3::hash(&bytes).to_hex()]));
        }
        fetched_item.response_digest = Some(hash_parts(&[request_hash, content_hash]));
        fetched_item.content_hash = Some(content_hash.clone());
        if fetched_item.response_digest == previous_digest {
            fetched_item.responses.clear();
        }
        Ok(())
    }

    /// Returns whether a response with no records is stored. Loading one resumes the warehouse, which is useful only if
    /// it deletes rows, or if another pipeline reads different records from the same response.
    fn should_store_empty(&self) -> bool {
        self.feed.iter_pipelines(&self.project.config).any(|pipeline| {
            WriteSemantics::from_pipeline(pipeline).deletes_absent_rows
                || pipeline.reader.records != self.feed.pipeline.reader.records
        })
    }

    /// Returns the values of the placeholders for `item`. A secret is represented by its redacted form.
    pub fn build_variables(&self, item: &Item, stored_cursor: Option<&str>) -> FetchResult<Vec<Variable>> {
        let (fetch, timezone) = (self.feed.fetch, self.feed.pipeline.timezone);
        let secrets = fetch
            .auth
            .placeholders
            .iter()
            .map(|(name, secret)| Variable::new(name, format_placeholder(&secret.secret)));
        let values = item.iter_placeholders().map(|(name, value)| Variable::new(name, value).with_timezone(timezone));
        let cursor =
            fetch.incremental.as_ref().map(|incremental| cursor::compute_start_cursor(incremental, stored_cursor));
        let cursor = cursor.transpose().map_err(FetchError::new_failure)?.map(|cursor| Variable::new(CURSOR, cursor));
        Ok(secrets.chain(values).chain(cursor).chain([self.build_slot_variable()]).collect())
    }

    pub fn build_slot_variable(&self) -> Variable {
        Variable::from_slot(self.slot, self.feed.pipeline.timezone, self.feed.pipeline.schedule.as_ref())
    }
}
