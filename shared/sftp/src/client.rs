//! Maintains one SFTP session, which concurrent operations share, and replaces it when its connection fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use russh::client::Handle;
use russh_sftp::client::{Config, SftpSession};
use snowchute_config::SftpSource;
use snowchute_core::retry::{Backoff, BackoffPolicy};
use snowchute_core::{Error, Result, Secrets};
use tokio::sync::Mutex;

use crate::error::{SftpError, SftpResult};
use crate::host_key::{HostKeyVerifier, connect_to_pinned_host};
use crate::login::Credentials;

/// The read requests in flight for one file, as in OpenSSH's client. Each is for at most 256 KiB.
const MAX_CONCURRENT_READS: usize = 64;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

pub struct Session {
    pub sftp: SftpSession,
    timeout: Duration,
    is_broken: AtomicBool,
    /// Dropping it closes the connection.
    _connection: Handle<HostKeyVerifier>,
}

impl Session {
    /// Awaits `request` for at most `fetch.timeout`. After a connection error, the client opens a new session.
    pub async fn await_response<T, E: Into<SftpError>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> SftpResult<T> {
        let result = apply_timeout(self.timeout, request).await;
        self.is_broken.fetch_or(matches!(result, Err(SftpError::Disconnected(_))), Ordering::Relaxed);
        result
    }
}

pub struct Client {
    pub source: SftpSource,
    credentials: Credentials,
    session: Mutex<Option<Arc<Session>>>,
}

impl Client {
    /// Reads the credentials. The first operation connects.
    pub async fn from_source(source: &SftpSource, secrets: &dyn Secrets) -> Result<Self> {
        let credentials = Credentials::read_credentials(&source.auth, secrets).await?;
        Ok(Self { source: source.clone(), credentials, session: Mutex::default() })
    }

    pub async fn get_session(&self) -> SftpResult<Arc<Session>> {
        let mut current = self.session.lock().await;
        if let Some(session) = current.as_ref().filter(|session| !session.is_broken.load(Ordering::Relaxed)) {
            return Ok(session.clone());
        }
        let timeout = self.source.request.timeout.0.to_std().unwrap_or_default();
        let session = apply_timeout(timeout, self.open_session(timeout)).await?;
        Ok(current.insert(Arc::new(session)).clone())
    }

    async fn open_session(&self, timeout: Duration) -> SftpResult<Session> {
        let mut connection = connect_to_pinned_host(&self.source).await?;
        self.credentials.authenticate_user(&mut connection).await?;
        let channel = connection.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        // The library's timeout includes a read's time in the pipeline, so it would expire on a slow connection.
        let config =
            Config { max_concurrent_reads: MAX_CONCURRENT_READS, request_timeout_secs: 86_400, ..Config::default() };
        let sftp = SftpSession::new_with_config(channel.into_stream(), config).await?;
        Ok(Session { sftp, timeout, is_broken: AtomicBool::new(false), _connection: connection })
    }

    /// Runs `operation`, and repeats it on a new session after a connection error, up to `fetch.retries` times.
    pub async fn call_with_retries<T, Call>(&self, operation: impl Fn(Arc<Session>) -> Call) -> SftpResult<T>
    where
        Call: Future<Output = SftpResult<T>>,
    {
        let mut backoff = self.start_backoff();
        loop {
            match async { operation(self.get_session().await?).await }.await {
                Ok(value) => return Ok(value),
                Err(error) => wait_to_reconnect(error, &mut backoff).await?,
            }
        }
    }

    pub fn start_backoff(&self) -> Backoff {
        BackoffPolicy::new(FIRST_RETRY_DELAY, self.source.request.retries)
            .with_max_delay(MAX_RETRY_DELAY)
            .start_backoff()
    }
}

/// Waits for the next retry if `error` is a connection error and `backoff` has one left, and otherwise fails.
pub async fn wait_to_reconnect(error: SftpError, backoff: &mut Backoff) -> SftpResult<()> {
    let SftpError::Disconnected(cause) = error else { return Err(error) };
    if backoff.wait_for_retry().await { Ok(()) } else { Err(SftpError::Fatal(cause)) }
}

async fn apply_timeout<T, E: Into<SftpError>>(
    timeout: Duration,
    request: impl Future<Output = Result<T, E>>,
) -> SftpResult<T> {
    let response = tokio::time::timeout(timeout, request).await.map_err(|_| {
        let message = format!("the server did not respond within `fetch.timeout` ({} s)", timeout.as_secs());
        SftpError::Disconnected(Error::Retryable(message))
    })?;
    response.map_err(Into::into)
}
