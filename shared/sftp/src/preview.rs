//! Reads a remote file directly from the server, for `snowchute inspect`.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use snowchute_config::Pipeline;
use snowchute_core::storage::{Mirror, RemoteVersion};
use snowchute_core::{Project, Result};
use snowchute_model::{Blob, Input};
use tokio::runtime::Handle;

use crate::client::Client;
use crate::listing::list_files;
use crate::remote_file::RemoteFile;
use crate::run::select_new_versions;

/// Returns the oldest file that `pipeline` has not fetched, or else its newest file, and stores nothing. Returns `None`
/// if no file matches, or `pipeline` does not use SFTP. The input's blob must be read on a blocking thread.
pub async fn open_next_file(project: &Project, pipeline: &Pipeline) -> Result<Option<Input>> {
    let Some(source) = pipeline.get_sftp() else { return Ok(None) };
    let client = Client::from_source(source, &*project.secrets).await?;
    let mut listing = list_files(&client).await?;
    listing.files.retain(|file| pipeline.is_recent(file.get_modified_time()));
    let newest = listing.files.last().cloned();
    let mirror = Mirror::new(&project.work_bucket, &source.mirror_id);
    let Some(version) = select_new_versions(&mirror, source, listing.files).await?.into_iter().next().or(newest) else {
        return listing.failures.into_iter().next().map_or(Ok(None), Err);
    };
    Ok(Some(Input {
        name: version.name.clone(),
        source: version.name.as_str().into(),
        captures: pipeline.get_captures(&version.name, version.get_modified_time()),
        blob: Arc::new(RemoteBlob { client, version, runtime: Handle::current() }),
    }))
}

struct RemoteBlob {
    client: Client,
    version: RemoteVersion,
    runtime: Handle,
}

impl Blob for RemoteBlob {
    fn get_size(&self) -> u64 {
        self.version.size
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(RangeReader { blob: self, file: RemoteFile::new(&self.client, &self.version), range }))
    }

    fn is_remote(&self) -> bool {
        true
    }
}

struct RangeReader<'a> {
    blob: &'a RemoteBlob,
    file: RemoteFile<'a>,
    /// The bytes that have not been read yet.
    range: Range<u64>,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.range.end.min(self.range.start + buffer.len() as u64);
        let result = self.blob.runtime.block_on(self.file.read_range(self.range.start..end));
        let bytes = result.map_err(|error| io::Error::other(error.into_path_error(&self.blob.version.name)))?;
        self.range.start = end;
        (&*bytes).read(buffer)
    }
}
