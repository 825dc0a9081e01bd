//! Implements `Read + Seek` over a [`Blob`] with few round trips.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use snowchute_model::Blob;

/// Directories and footers are at the end and are searched backwards, so the tail is fetched once and cached.
const TAIL_BYTES: u64 = 256 << 10;
/// The size of the first request after a seek. A read past it requests the rest of the blob, with read-ahead.
const PROBE_BYTES: u64 = 1 << 20;
/// Discarding up to this many bytes is cheaper than a round trip.
const MAX_SKIP_BYTES: u64 = 2 << 20;
const WINDOW_BYTES: u64 = 128 << 10;

/// A buffered reader. A seek performs no I/O until the next read.
pub struct BlobReader<'a> {
    blob: &'a dyn Blob,
    position: u64,
    tail: Vec<u8>,
    /// The bytes most recently read from `stream`. They end at `stream_offset`.
    window: Vec<u8>,
    stream: Option<io::Take<Box<dyn Read + 'a>>>,
    stream_offset: u64,
}

impl<'a> BlobReader<'a> {
    pub fn new(blob: &'a dyn Blob) -> Self {
        Self { blob, position: 0, tail: Vec::new(), window: Vec::new(), stream: None, stream_offset: 0 }
    }

    /// Reuses `stream`, which must be at the first byte of `blob`, so that its read-ahead buffer is not wasted.
    pub fn with_stream(blob: &'a dyn Blob, stream: Box<dyn Read + 'a>) -> Self {
        let reader = Self::new(blob);
        Self { stream: Some(stream.take(reader.get_tail_start())), ..reader }
    }

    fn get_tail_start(&self) -> u64 {
        self.blob.get_size().saturating_sub(TAIL_BYTES)
    }

    fn move_window(&mut self) -> io::Result<()> {
        let gap = self.position.checked_sub(self.stream_offset).filter(|&gap| gap <= MAX_SKIP_BYTES);
        self.window.clear();
        let mut stream = match (self.stream.take(), gap) {
            (Some(mut stream), Some(gap)) if gap < stream.limit() => {
                io::copy(&mut stream.by_ref().take(gap), &mut io::sink())?;
                stream
            }
            (previous_stream, gap) => {
                let is_sequential = previous_stream.and(gap).is_some();
                let end = if is_sequential {
                    self.get_tail_start()
                } else {
                    self.get_tail_start().min(self.position + PROBE_BYTES)
                };
                let stream: Box<dyn Read> = self.blob.read_range(self.position..end)?;
                stream.take(end - self.position)
            }
        };
        self.window =
            read_exact_bytes(stream.limit().min(WINDOW_BYTES), &mut stream, std::mem::take(&mut self.window))?;
        (self.stream, self.stream_offset) = (Some(stream), self.position + self.window.len() as u64);
        Ok(())
    }
}

fn read_exact_bytes(length: u64, stream: &mut dyn Read, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
    buffer.resize(length as usize, 0);
    stream.read_exact(&mut buffer).map(|()| buffer)
}

impl BufRead for BlobReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let (tail_start, size) = (self.get_tail_start(), self.blob.get_size());
        if self.position >= size {
            return Ok(&[]);
        }
        if self.position >= tail_start {
            if self.tail.is_empty() {
                self.tail =
                    read_exact_bytes(size - tail_start, &mut self.blob.read_range(tail_start..size)?, Vec::new())?;
            }
            return Ok(&self.tail[(self.position - tail_start) as usize..]);
        }
        if !(self.stream_offset - self.window.len() as u64..self.stream_offset).contains(&self.position) {
            self.move_window()?;
        }
        Ok(&self.window[self.window.len() - (self.stream_offset - self.position) as usize..])
    }

    fn consume(&mut self, length: usize) {
        self.position += length as u64;
    }
}

impl Read for BlobReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl Seek for BlobReader<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.blob.get_size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn returns_blob_bytes_after_random_seeks() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut blob = vec![0; 5 << 20];
        random.fill(&mut blob);
        let mut reader = BlobReader::with_stream(&blob, Box::new(&blob[..]));
        assert_eq!(reader.fill_buf().unwrap()[..100], blob[..100]);
        for _ in 0..200 {
            let start = random.usize(..blob.len());
            let mut actual = vec![0; random.usize(..2 << 20).min(blob.len() - start)];
            reader.seek(SeekFrom::Start(start as u64)).unwrap();
            reader.read_exact(&mut actual).unwrap();
            assert!(actual == blob[start..start + actual.len()], "at {start}");
        }
    }
}
