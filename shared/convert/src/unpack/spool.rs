//! Provides random access to a stream of any size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use snowchute_model::{Blob, Error, Result};

/// A larger stream is written to a temporary file.
const MAX_MEMORY_BYTES: u64 = 16 << 20;
const BUFFER_BYTES: usize = 256 << 10;

/// Reads all of `stream`, which is the content of the file called `name`. The temporary file has no name, so it cannot
/// outlive the process, even after a kill.
pub fn spool_content(name: &str, mut stream: impl Read) -> Result<Arc<dyn Blob>> {
    let to_read_error = |error| Error::from_source(name, error);
    let mut head = Vec::new();
    if stream.by_ref().take(MAX_MEMORY_BYTES).read_to_end(&mut head).map_err(to_read_error)? < MAX_MEMORY_BYTES as usize
    {
        return Ok(Arc::new(head));
    }
    let to_write_error = |error: io::Error| {
        let message = format!("{name} needs a temporary file in {}: {error}", std::env::temp_dir().display());
        Error::Output(io::Error::new(error.kind(), message))
    };
    let (mut file, mut size) = (tempfile::tempfile().map_err(to_write_error)?, 0);
    let mut stream = io::Cursor::new(head).chain(BufReader::with_capacity(BUFFER_BYTES, stream));
    while let chunk @ [_, ..] = stream.fill_buf().map_err(to_read_error)? {
        let length = file.write_all(chunk).map(|()| chunk.len()).map_err(to_write_error)?;
        stream.consume(length);
        size += length as u64;
    }
    Ok(Arc::new(SpooledFile { file: Mutex::new(file), size }))
}

struct SpooledFile {
    file: Mutex<File>,
    size: u64,
}

impl Blob for SpooledFile {
    fn get_size(&self) -> u64 {
        self.size
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(SpoolReader { file: &self.file, offset: range.start }.take(range.end - range.start)))
    }
}

/// Seeks before each read, because concurrent readers share the file's position.
struct SpoolReader<'a> {
    file: &'a Mutex<File>,
    offset: u64,
}

impl Read for SpoolReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read(buffer).inspect(|length| self.offset += *length as u64)
    }
}
