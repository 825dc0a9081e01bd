//! The flags of `load` and `inspect` for sources that are HTTP URLs.

use snowchute_config::{Fetch, Paging, PagingType};
use snowchute_core::{Error, ObjectVersion, Project, Result, generate_unique_suffix};
use snowchute_load::STAGING_PREFIX;

use crate::console::start_progress_bar;

#[derive(clap::Args)]
pub struct DownloadArgs {
    /// Allow redirects to this host, such as cdn.example.com or '*.example.com'
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Accept a response even if it indicates more pages
    #[arg(long)]
    single_page: bool,
    /// Accept a text response that has neither a declared length nor a trailing newline
    #[arg(long)]
    allow_unterminated: bool,
}

impl DownloadArgs {
    /// Copies `url` to the work bucket. Each download is a new version of the source that the URL names.
    pub async fn download_url(&self, project: &Project, url: &str) -> Result<ObjectVersion> {
        let _bar = start_progress_bar("downloading", None);
        let fetch = Fetch {
            url: url.to_owned(),
            allow_hosts: self.allow_host.clone(),
            paging: self.single_page.then(|| Paging::new(PagingType::None)),
            allow_unterminated: self.allow_unterminated,
            ..Fetch::default()
        };
        let key = format!("{STAGING_PREFIX}download-{}", generate_unique_suffix());
        let download = snowchute_fetch::download_response(project, &fetch, &key).await?;
        let mut source = project.work_bucket.head_object(&key).await?.ok_or(Error::SourceChanged(key))?;
        source.name = download.name;
        Ok(source)
    }
}
