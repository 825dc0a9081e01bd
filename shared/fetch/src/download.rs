//! Downloads one URL, for the commands that take a URL instead of a pipeline.

use snowchute_config::{Fetch, hash_parts};
use snowchute_core::{Deadline, Error, Project, Result};

use crate::auth::token_provider::TokenProvider;
use crate::http::client::Client;
use crate::http::request::Request;
use crate::http::url_encoding::{format_host_and_path, get_authority};
use crate::pagination::unfollowed_page::describe_unfollowed_page;
use crate::response::inspection_options::InspectionOptions;
use crate::response::page::{Download, PageResult, ResponseOptions, fetch_page};

/// Downloads the single response of `fetch` to `key` in the work bucket, without writing a manifest. Fails if the
/// response is empty or indicates another page.
pub async fn download_response(project: &Project, fetch: &Fetch, key: &str) -> Result<Download> {
    let (token_provider, deadline) = (TokenProvider::new(&project.work_bucket), Deadline::default());
    let client = Client::new(project, fetch, &project.work_bucket, &token_provider, &deadline)?;
    let request = Request::new(fetch, &[]).map_err(Error::Config)?;
    let inspection = InspectionOptions {
        paging: fetch.paging.as_ref(),
        expect: fetch.expect.as_ref(),
        ..InspectionOptions::default()
    };
    let options = ResponseOptions {
        inspection,
        destination: Some((&project.work_bucket, key)),
        stores_empty: true,
        ..ResponseOptions::default()
    };
    let subject = format_host_and_path(&request.url);
    let no_content_error = || Error::Retryable(format!("{subject}: the server sent no content"));
    let PageResult::Page(page) =
        fetch_page(&client, &request, options).await.map_err(|error| error.with_subject(&subject))?
    else {
        return Err(no_content_error());
    };
    if let Some(reason) = describe_unfollowed_page(&page, &inspection, true) {
        project.work_bucket.delete_object(key).await?;
        return Err(Error::Retryable(format!("{subject}: {reason}. For a command's URL, pass `--single-page`")));
    }
    let mut download = page.download.ok_or_else(no_content_error)?;
    // The query may contain secrets, so its hash is used to distinguish URLs that differ only in the query.
    if let Some(query) = request.url.query() {
        let host = get_authority(&request.url);
        download.name = download.name.replacen(host, &format!("{host}#{}", &hash_parts(&[query])[..8]), 1);
    }
    Ok(download)
}
