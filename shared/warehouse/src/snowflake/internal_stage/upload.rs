//! Uploads local files to a directory of the stage. Each file is one streamed request, so memory use is constant.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Body;
use reqwest::header::CONTENT_LENGTH;
use ring::digest::{Context, Digest, SHA256};
use snowchute_core::retry::BackoffPolicy;
use snowchute_core::{Clock, TokenCache};
use tokio_util::io::ReaderStream;

use super::destination::{Destination, RequestError};
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::snowflake::client::Client;
use crate::snowflake::session::Session;
use crate::snowflake::syntax::quote_literal;

const MAX_CONCURRENT_UPLOADS: usize = 8;
const BACKOFF: BackoffPolicy = BackoffPolicy::new(Duration::from_millis(200), 4);
/// Snowflake does not state when storage credentials expire. A failed upload also requests new ones.
const DESTINATION_TTL: TimeDelta = TimeDelta::minutes(10);
/// An upload times out after `BASE_TIMEOUT`, plus the time that its content takes at this rate.
const MIN_BYTES_PER_SEC: u64 = 8 << 10;
const BASE_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 256 << 10;

pub struct DirectoryUploader<'a> {
    pub client: &'a Client,
    pub session: &'a Session,
    pub clock: &'a Clock,
    /// The directory in SQL, such as `@"DB"."SNOWCHUTE"."UPLOADS"/0123/`.
    pub stage_path: String,
    pub tag: &'a str,
}

impl DirectoryUploader<'_> {
    /// Stores each of `paths` under its file name.
    pub async fn upload_files(&self, paths: Vec<PathBuf>) -> Result<()> {
        let shared_destination = &TokenCache::new(self.clock.clone());
        let upload = |path: PathBuf| async move { self.upload_with_retries(&path, shared_destination).await };
        stream::iter(paths).map(Ok).try_for_each_concurrent(MAX_CONCURRENT_UPLOADS, upload).await
    }

    async fn upload_with_retries(&self, path: &Path, shared_destination: &TokenCache<Arc<Destination>>) -> Result<()> {
        let file_name = &path.file_name().unwrap_or_default().to_string_lossy();
        let build_error = |error: RequestError| {
            let error = snowchute_core::Error::from_source(format_args!("cannot upload {}", path.display()), error);
            WarehouseError::Unavailable(ErrorDetail::from_error(error))
        };
        let (digest, mut backoff) =
            (compute_digest(path).await.map_err(|error| build_error(error.into()))?, BACKOFF.start_backoff());
        let fetch_shared = async {
            let destination = self.fetch_destination("*.parquet").await?;
            Ok::<_, WarehouseError>((destination, self.clock.get_time() + DESTINATION_TTL))
        };
        let mut destination = shared_destination.get_or_fetch(fetch_shared).await?;
        loop {
            if destination.is_for_single_file() || backoff.get_retry_count() > 0 {
                destination = self.fetch_destination(file_name).await?;
            }
            let Err(error) = self.send_file(path, file_name, &digest, &destination).await else { return Ok(()) };
            if !backoff.wait_for_retry().await {
                return Err(build_error(error));
            }
        }
    }

    /// Runs `PUT` for the files that match `pattern`. The statement transfers no data, and returns credentials.
    async fn fetch_destination(&self, pattern: &str) -> Result<Arc<Destination>> {
        let (source, stage_path) = (quote_literal(&format!("file:///{pattern}")), &self.stage_path);
        let sql = format!("PUT {source} {stage_path} AUTO_COMPRESS = FALSE OVERWRITE = TRUE");
        let destination: Destination = self.session.fetch_data(&sql, self.tag).await?;
        if destination.requires_client_encryption() {
            let message = "the internal stage requires client-side encryption, which snowchute does not implement. \
                           Recreate it with ENCRYPTION = (TYPE = 'SNOWFLAKE_SSE'), or set `snowflake.internal_stage` \
                           to a new name";
            return Err(WarehouseError::Unavailable(message.into()));
        }
        Ok(Arc::new(destination))
    }

    async fn send_file(
        &self,
        path: &Path,
        file_name: &str,
        digest: &Digest,
        destination: &Destination,
    ) -> Result<(), RequestError> {
        let (head, _) = destination.build_request(file_name, digest.as_ref())?.into_parts();
        let file = tokio::fs::File::open(path).await?;
        let size = file.metadata().await?.len();
        let request = (self.client.get_http_client()?.put(head.uri.to_string()))
            .headers(head.headers)
            .header(CONTENT_LENGTH, size)
            .timeout(BASE_TIMEOUT + Duration::from_secs(size / MIN_BYTES_PER_SEC))
            .body(Body::wrap_stream(ReaderStream::with_capacity(file, BUFFER_BYTES)));
        // Messages have only the host, because the query of the URL can be a credential.
        let host = head.uri.host().unwrap_or_default();
        match request.send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("{host} responded with HTTP {}", response.status()).into()),
            Err(error) => {
                Err(ErrorDetail::from_source(format_args!("cannot reach {host}"), error.without_url()).into())
            }
        }
    }
}

async fn compute_digest(path: &Path) -> io::Result<Digest> {
    let path = path.to_owned();
    let hash_file = move || {
        let (mut file, mut context) = (std::fs::File::open(path)?, Context::new(&SHA256));
        let mut buffer = vec![0; BUFFER_BYTES];
        while let byte_count @ 1.. = file.read(&mut buffer)? {
            context.update(&buffer[..byte_count]);
        }
        Ok(context.finish())
    };
    tokio::task::spawn_blocking(hash_file).await?
}
