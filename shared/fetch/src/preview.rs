//! Fetches the first page of a pipeline, for `snowchute inspect`.

use chrono::SubsecRound;
use snowchute_config::Pipeline;
use snowchute_core::manifest::Response;
use snowchute_core::storage::Bucket;
use snowchute_core::{Deadline, Project, Result};

use crate::auth::token_provider::TokenProvider;
use crate::feed::Feed;
use crate::http::client::Client;
use crate::run::item_fetcher::ItemFetcher;
use crate::run::item_lister::list_items;
use crate::run::options::Overrides;
use crate::run::start::RunStart;
use crate::state::checkpoint::CheckpointStore;
use crate::state::feed_state::FeedState;

/// Requests the first page of the latest slot of `pipeline`, for its first `for_each` values and from
/// `incremental.start`, and writes it to `scratch_bucket`. Returns `None` if the page has no records.
///
/// All state is written to `scratch_bucket` too, including the id of an export job. Only OAuth2 tokens are written to
/// the work bucket, because a rotated refresh token must not be lost.
pub async fn download_first_page(
    project: &Project,
    pipeline: &Pipeline,
    scratch_bucket: &Bucket,
) -> Result<Option<Response>> {
    let (feed, now) = (Feed::from_pipeline(pipeline)?, project.clock.get_time().trunc_subsecs(0));
    let slot = pipeline.schedule.as_ref().and_then(|schedule| schedule.find_latest_slot(now)).unwrap_or(now);
    let (token_provider, deadline) = (TokenProvider::new(&project.work_bucket), Deadline::default());
    let feed_state = FeedState::read_for_feed(scratch_bucket, feed).await?;
    let item_fetcher = ItemFetcher {
        project,
        feed,
        client: &Client::new(project, feed.fetch, scratch_bucket, &token_provider, &deadline)?,
        slot,
        start: &RunStart::read_for_slot(project, &feed_state, slot, "", true).await?,
        checkpoint_store: &CheckpointStore::open_for_run(scratch_bucket, feed.id, slot, "").await?,
        response_bucket: scratch_bucket,
        has_matched_records: false.into(),
        is_preview: true,
    };
    let Some(item) = list_items(&item_fetcher, &Overrides::new()).await?.items.pop() else { return Ok(None) };
    Ok(item_fetcher.fetch_item(&item).await?.responses.pop())
}
