//! Reads one version of a remote file. After a dropped connection, it continues at the same offset.

use std::io::SeekFrom;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use russh_sftp::client::fs::{File, Metadata};
use snowchute_core::storage::RemoteVersion;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::client::{Client, Session, wait_to_reconnect};
use crate::error::{SftpError, SftpResult};

/// Returns the version of the file called `name` that `metadata` describes.
pub fn build_version(name: &str, metadata: &Metadata) -> SftpResult<RemoteVersion> {
    match (metadata.mtime, metadata.size) {
        (Some(mtime), Some(size)) => Ok(RemoteVersion { modified_secs: mtime.into(), size, name: name.to_owned() }),
        _ => Err(SftpError::Rejected("the server does not report its size and modification time".to_owned())),
    }
}

pub struct RemoteFile<'a> {
    client: &'a Client,
    version: &'a RemoteVersion,
    handle: Option<OpenHandle>,
}

struct OpenHandle {
    file: File,
    offset: u64,
    session: Arc<Session>,
}

impl<'a> RemoteFile<'a> {
    pub fn new(client: &'a Client, version: &'a RemoteVersion) -> Self {
        Self { client, version, handle: None }
    }

    /// Fails with [`SftpError::Changed`] if the server has another version. Some servers delete a file when its handle
    /// is closed, so call this before dropping `self`.
    pub async fn verify_version(&self) -> SftpResult<()> {
        self.client.call_with_retries(|session| async move { self.compare_version(&session).await }).await
    }

    async fn compare_version(&self, session: &Session) -> SftpResult<()> {
        let path = self.client.source.to_remote_path(&self.version.name);
        let metadata = session.await_response(session.sftp.metadata(path)).await?;
        if build_version(&self.version.name, &metadata)? == *self.version { Ok(()) } else { Err(SftpError::Changed) }
    }

    /// Reads `range`. Consecutive ranges share one pipeline of requests. Any progress resets `fetch.retries`.
    pub async fn read_range(&mut self, range: Range<u64>) -> SftpResult<Bytes> {
        let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
        let mut backoff = self.client.start_backoff();
        while range.start + (buffer.len() as u64) < range.end {
            match self.append_chunk(range.start + buffer.len() as u64..range.end, &mut buffer).await {
                Ok(()) => backoff = self.client.start_backoff(),
                Err(error) => wait_to_reconnect(error, &mut backoff).await?,
            }
        }
        Ok(buffer.into())
    }

    /// Appends at least one byte from the start of `range` to `buffer`. An error closes the handle.
    async fn append_chunk(&mut self, range: Range<u64>, buffer: &mut Vec<u8>) -> SftpResult<()> {
        let mut handle = match self.handle.take() {
            Some(handle) => handle,
            None => self.open_handle().await?,
        };
        let OpenHandle { file, offset, session } = &mut handle;
        if *offset != range.start {
            *offset = session.await_response(file.seek(SeekFrom::Start(range.start))).await?;
        }
        match session.await_response(file.take(range.end - range.start).read_buf(buffer)).await? {
            0 => return Err(SftpError::Changed),
            length => *offset += length as u64,
        }
        self.handle = Some(handle);
        Ok(())
    }

    async fn open_handle(&self) -> SftpResult<OpenHandle> {
        let session = self.client.get_session().await?;
        let path = self.client.source.to_remote_path(&self.version.name);
        let file = session.await_response(session.sftp.open(path)).await?;
        self.compare_version(&session).await?;
        Ok(OpenHandle { file, offset: 0, session })
    }
}
