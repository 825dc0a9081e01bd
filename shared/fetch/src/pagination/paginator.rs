//! Fetches the pages of one request in order, resuming after the last checkpointed page.

use std::sync::atomic::{AtomicBool, Ordering};

use snowchute_config::Fetch;
use snowchute_core::generate_unique_suffix;
use snowchute_core::manifest::Response;
use snowchute_core::storage::Bucket;

use crate::error::{FetchError, FetchResult};
use crate::fan_out::Item;
use crate::http::client::Client;
use crate::http::request::Request;
use crate::http::url_encoding::{format_host_and_path, is_equivalent_url};
use crate::pagination::next_page_hints::{NextPageHints, read_has_more_flag};
use crate::pagination::page_token::{PageToken, build_page_request, get_first_page_token};
use crate::pagination::request_id::compute_request_id;
use crate::pagination::styles;
use crate::pagination::unfollowed_page::describe_unfollowed_page;
use crate::response::page::{self, Page, PageResult, ResponseOptions};
use crate::state::checkpoint::{CheckpointStore, PageCheckpoint};
use crate::state::slot_manifests::SlotManifests;

pub struct Paginator<'a> {
    pub client: &'a Client<'a>,
    pub checkpoint_store: &'a CheckpointStore<'a>,
    /// Identifies the job or the listing on which the pages depend. Only checkpoints of the same scope are resumed.
    pub checkpoint_scope: &'a str,
    pub item: &'a Item,
    pub first_request: Request,
    /// The options for the first page.
    pub options: ResponseOptions<'a>,
    /// The bucket that stores the responses and the manifests that name their keys. With `None`, nothing is stored.
    pub destination: Option<(&'a Bucket, &'a SlotManifests<'a>)>,
    /// Whether any response has had a value at `records`. After that, a first page without one is empty, not an error.
    pub has_matched_records: &'a AtomicBool,
    /// Whether only the first page is fetched.
    pub is_preview: bool,
}

impl Paginator<'_> {
    /// Fetches the remaining pages, and returns the checkpoints of all pages in order.
    pub async fn fetch_all_pages(&self) -> FetchResult<Vec<PageCheckpoint>> {
        let inspection = &self.options.inspection;
        let generation = self.destination.map_or("", |(_, manifests)| manifests.generation.as_str());
        let scope = format!("{generation}{}", self.checkpoint_scope);
        let request_id = compute_request_id(&self.item.compute_id(), &self.first_request, inspection, &scope);
        let paging = inspection.paging;
        let mut pages = self.checkpoint_store.get_saved_pages(&request_id);
        let mut resumed_page_count = Some(pages.len()).filter(|count| *count > 0);
        loop {
            let page_token = match pages.last() {
                Some(PageCheckpoint { next: None, .. }) => return Ok(pages),
                Some(_) if self.is_preview => return Ok(pages),
                Some(last) => last.next.clone(),
                None => paging.and_then(get_first_page_token),
            };
            let attempt = async {
                self.check_page_limits(&pages)?;
                self.fetch_page(&request_id, &pages, page_token.as_ref()).await
            };
            match attempt.await {
                Ok(checkpoint) => {
                    self.checkpoint_store.record_page(checkpoint.clone());
                    pages.push(checkpoint);
                }
                // A checkpointed cursor or link may have expired and would fail on every retry, so restart from page 1
                // once.
                Err(FetchError::Rejected { .. }) if resumed_page_count.take() == Some(pages.len()) => pages.clear(),
                Err(error) => {
                    let subject = self.describe_page(pages.len(), &format_host_and_path(&self.first_request.url));
                    return Err(error.with_subject(&subject));
                }
            }
        }
    }

    fn check_page_limits(&self, pages: &[PageCheckpoint]) -> FetchResult<()> {
        let Fetch { max_pages, max_empty_pages, .. } = *self.client.fetch;
        let reason = if pages.len() >= max_pages {
            format!("there are more pages than `fetch.max_pages`, which is {max_pages}")
        } else if pages.iter().rev().take_while(|page| page.fingerprint.is_none()).count() > max_empty_pages {
            format!("there are more consecutive empty pages than `fetch.max_empty_pages`, which is {max_empty_pages}")
        } else {
            return Ok(());
        };
        Err(FetchError::new_failure(format!(
            "{reason}; set `paging.has_more` to the API's flag for more pages, or raise the limit"
        )))
    }

    async fn fetch_page(
        &self,
        request_id: &str,
        previous_pages: &[PageCheckpoint],
        page_token: Option<&PageToken>,
    ) -> FetchResult<PageCheckpoint> {
        let paging = self.options.inspection.paging;
        let key = self
            .destination
            .map(|(_, manifests)| manifests.generate_response_key(&self.item.compute_id()))
            .unwrap_or_default();
        let mut options = ResponseOptions {
            destination: self.destination.map(|(work_bucket, _)| (work_bucket, key.as_str())),
            ..self.options
        };
        if let Some(first_page) = previous_pages.first() {
            options.cursor_limit = Some(first_page.cursor_limit.unwrap_or(first_page.fetched_at));
            options.stores_empty = false;
            // A page that a link or cursor refers to must exist, so `empty_statuses` does not apply to it.
            if paging.and_then(get_first_page_token).is_none() {
                options.empty_statuses = &[];
            }
        }
        let mut checkpoint = PageCheckpoint {
            id: generate_unique_suffix(),
            previous_id: previous_pages.last().map(|last| last.id.clone()),
            request_id: request_id.to_owned(),
            ..PageCheckpoint::default()
        };
        let request = build_page_request(&self.first_request, paging, page_token)?;
        match page::fetch_page(self.client, &request, options).await? {
            PageResult::NoContent => {}
            PageResult::NotModified => checkpoint.validator = options.previous_validator.cloned(),
            // No checkpoint lists the repeated response, so it is deleted as an orphan.
            PageResult::Page(page) if self.is_repeated_last_page(&page, &request, previous_pages)? => {}
            PageResult::Page(page) => {
                self.check_records(&page, previous_pages.is_empty())?;
                checkpoint.next = self.find_next_page_token(&page, previous_pages, page_token)?;
                checkpoint.cursor_limit = Some(page.cursor_limit);
                let Page { metadata, validator, download, .. } = *page;
                let redactor = self.client.get_redactor().to_data_redactor();
                checkpoint.fingerprint = Some(metadata.fingerprint).filter(|_| metadata.record_count != Some(0));
                checkpoint.record_count = metadata.record_count.unwrap_or_default();
                checkpoint.lacks_cursor_field = !metadata.has_cursor_field && !metadata.field_values.is_empty();
                checkpoint.cursor = metadata.max_value.map(|cursor| redactor.redact_text(&cursor));
                checkpoint.values = metadata.field_values.iter().map(|value| redactor.redact_text(value)).collect();
                checkpoint.validator = validator;
                checkpoint.content_hash = download.as_ref().map(|download| download.content_hash.clone());
                checkpoint.response = download.map(|download| Response {
                    key: key.clone(),
                    name: self.describe_page(previous_pages.len(), &download.name),
                    size: download.size,
                    captures: self.item.values.clone(),
                    charset: download.charset,
                });
            }
        }
        Ok(PageCheckpoint { fetched_at: self.client.clock.get_time(), ..checkpoint })
    }

    /// Checks whether `page` may lack `records`. A later page always may. A first page may once the path has matched,
    /// unless it has another array, which could be the renamed records, or an empty response would replace rows.
    fn check_records(&self, page: &Page, is_first_page: bool) -> FetchResult<()> {
        match page.metadata.missing_records.clone() {
            None => self.has_matched_records.store(true, Ordering::Relaxed),
            Some(_) if !is_first_page => {}
            Some(reason) if self.options.stores_empty || page.metadata.envelope.has_nonempty_array() => {
                return Err(FetchError::new_failure(reason));
            }
            Some(_) if self.has_matched_records.load(Ordering::Relaxed) => {}
            Some(reason) => return Err(FetchError::MissingRecords(reason)),
        }
        Ok(())
    }

    /// Returns whether the previous page linked to itself, and `page` has the same records. The link is followed once,
    /// because a scroll API returns new records from the same URL. Returns `false` if a flag indicates more pages.
    fn is_repeated_last_page(
        &self,
        page: &Page,
        request: &Request,
        previous_pages: &[PageCheckpoint],
    ) -> FetchResult<bool> {
        let (Some(paging), [earlier_pages @ .., previous]) = (self.options.inspection.paging, previous_pages) else {
            return Ok(false);
        };
        let is_repeated = previous.fingerprint.as_ref() == Some(&page.metadata.fingerprint);
        if !is_repeated || !matches!(previous.next, Some(PageToken::Link(_))) {
            return Ok(false);
        }
        let previous_token = earlier_pages.last().and_then(|earlier| earlier.next.as_ref());
        let previous_url = build_page_request(&self.first_request, Some(paging), previous_token)?.url;
        let is_credential = |name: &str| self.client.fetch.auth.query.contains_key(name);
        let indicates_more = read_has_more_flag(page, paging) == Some(true)
            || describe_unfollowed_page(page, &self.options.inspection, false).is_some();
        Ok(is_equivalent_url(&previous_url, &request.url, is_credential) && !indicates_more)
    }

    /// Returns the token of the next page. Fails if the pages repeat, or if `page` indicates one that would be missed.
    fn find_next_page_token(
        &self,
        page: &Page,
        previous_pages: &[PageCheckpoint],
        page_token: Option<&PageToken>,
    ) -> FetchResult<Option<PageToken>> {
        let (paging, is_empty) = (self.options.inspection.paging, page.metadata.record_count == Some(0));
        let duplicate_index = previous_pages
            .iter()
            .position(|checkpoint| checkpoint.fingerprint.as_ref() == Some(&page.metadata.fingerprint));
        if let Some(duplicate_index) = duplicate_index.filter(|_| !is_empty) {
            return Err(build_loop_error(&format!("it repeats page {}", duplicate_index + 1)));
        }
        let hints =
            paging.map(|paging| NextPageHints { paging, page, previous_pages, page_token, client: self.client });
        let next = hints.as_ref().map(styles::find_next_page_token).transpose()?.flatten();
        let repeat_count = previous_pages.iter().filter(|checkpoint| next.is_some() && checkpoint.next == next).count();
        // A link may repeat once, because the last page can link to itself.
        let max_repeat_count = usize::from(matches!(next, Some(PageToken::Link(_))));
        match next {
            // A change feed repeats its cursor on an empty page when it has no more records.
            Some(_) if repeat_count > 0 && is_empty => Ok(None),
            // A scroll API uses one cursor for all pages, so progress can be verified only by comparing the records.
            Some(_) if repeat_count > max_repeat_count && self.options.inspection.records.is_none() => {
                Err(build_loop_error("it leads to an earlier page"))
            }
            Some(next) => Ok(Some(next)),
            None => {
                let unfollowed = describe_unfollowed_page(page, &self.options.inspection, previous_pages.is_empty());
                unfollowed.map_or(Ok(None), |reason| Err(FetchError::new_failure(reason)))
            }
        }
    }

    /// Describes the page at the zero-based `page_index`. The result ends with `name`, whose extension indicates the
    /// format.
    fn describe_page(&self, page_index: usize, name: &str) -> String {
        let values = self.item.values.iter().map(|(name, value)| format!("{name} {value}"));
        let qualifiers: Vec<String> =
            values.chain((page_index > 0).then(|| format!("page {}", page_index + 1))).collect();
        if qualifiers.is_empty() { name.to_owned() } else { format!("{} of {name}", qualifiers.join(", ")) }
    }
}

fn build_loop_error(reason: &str) -> FetchError {
    FetchError::new_failure(format!(
        "{reason}; check `paging`, and set `paging.has_more` to the API's flag for more pages"
    ))
}
