//! The bytes of one file, for a reader that inspects the first bytes and then chooses streaming or random access.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::sync::Arc;

use snowchute_model::Blob;

use super::blob_reader::BlobReader;
use crate::limits;

/// Enough for any signature, and for a tar header.
const HEAD_BYTES: u64 = 512;
const BUFFER_BYTES: usize = 64 << 10;

/// A stream that starts at the file's first byte.
pub struct Content<'a> {
    stream: Chain<Cursor<Vec<u8>>, Box<dyn BufRead + 'a>>,
    blob: Option<&'a Arc<dyn Blob>>,
}

impl<'a> Content<'a> {
    pub fn from_blob(blob: &'a Arc<dyn Blob>) -> io::Result<Self> {
        Ok(Self { blob: Some(blob), ..Self::from_stream(blob.read_range(0..blob.get_size())?)? })
    }

    pub fn from_stream(stream: impl Read + 'a) -> io::Result<Self> {
        Self::from_buffered(BufReader::with_capacity(BUFFER_BYTES, stream))
    }

    pub fn from_buffered(mut stream: impl BufRead + 'a) -> io::Result<Self> {
        let mut head = Vec::with_capacity(HEAD_BYTES as usize);
        stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self { stream: Cursor::new(head).chain(Box::new(stream)), blob: None })
    }

    /// Returns the first 512 bytes, or all of a shorter file.
    pub fn get_head(&self) -> &[u8] {
        self.stream.get_ref().0.get_ref()
    }

    /// Returns the file for random access. A decompressed file is buffered, and fails above
    /// [`limits::MAX_BUFFERED_BYTES`].
    pub fn into_blob(mut self) -> io::Result<Arc<dyn Blob>> {
        self.load_blob()
    }

    /// Like [`Self::into_blob`], but returns the original blob, if there is one, even if it is small.
    pub(super) fn into_original_blob(self) -> io::Result<Arc<dyn Blob>> {
        self.blob.cloned().map_or_else(|| self.into_blob(), Ok)
    }

    /// Returns whether random access requires buffering the file.
    pub(super) fn is_stream(&self) -> bool {
        self.blob.is_none()
    }

    /// Like [`Self::into_blob`], but retains `self`. For a large blob nothing is read, so the stream remains at the
    /// first byte.
    pub fn load_blob(&mut self) -> io::Result<Arc<dyn Blob>> {
        if let Some(blob) = self.get_large_blob() {
            return Ok(blob.clone());
        }
        let mut bytes = Vec::with_capacity(self.blob.map_or(0, |blob| blob.get_size() as usize));
        self.stream.by_ref().take(limits::MAX_BUFFERED_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limits::MAX_BUFFERED_BYTES {
            return Err(io::Error::other(format!(
                "its format cannot be streamed, so inside an archive or compressed it may have at most {} MiB; send it \
                 as a file of its own",
                limits::MAX_BUFFERED_BYTES >> 20
            )));
        }
        Ok(Arc::new(bytes))
    }

    /// Returns a reader of `blob`, which must be the result of [`Self::load_blob`].
    pub fn into_reader(self, blob: &'a dyn Blob) -> BlobReader<'a> {
        match self.get_large_blob() {
            Some(_) => BlobReader::with_stream(blob, Box::new(self.stream)),
            None => BlobReader::new(blob),
        }
    }

    fn get_large_blob(&self) -> Option<&Arc<dyn Blob>> {
        self.blob.filter(|blob| !blob.is_small())
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl BufRead for Content<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.stream.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.stream.consume(length);
    }
}
