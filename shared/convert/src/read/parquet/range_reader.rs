//! Reads a row group with few round trips, without holding all of a large row group in memory.
//!
//! The columns of a row group are decoded in lockstep, so each has a window that slides over its column chunk. The next
//! range of each window is always prefetched.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};
use snowchute_model::Blob;

use crate::read::batch_builder::CHUNK_BYTES;

/// The total size of the windows of one row group, which is divided in proportion to the column sizes.
const TOTAL_WINDOW_BYTES: u64 = 24 * CHUNK_BYTES as u64;
/// The smallest read that justifies a round trip. A smaller gap between ranges is read and discarded.
const MIN_WINDOW_BYTES: u64 = CHUNK_BYTES as u64;

/// Reads byte ranges of a file in order, and reuses one stream while the ranges are adjacent.
pub struct RangeReader<'a> {
    blob: &'a Arc<dyn Blob>,
    /// The open stream and its unread range.
    stream: Option<(Box<dyn Read + Send + 'a>, Range<u64>)>,
}

impl<'a> RangeReader<'a> {
    pub fn new(blob: &'a Arc<dyn Blob>) -> Self {
        Self { blob, stream: None }
    }

    /// Returns a window with its first range loaded for each of the column `chunks` of one row group.
    pub fn open_windows(&mut self, chunks: &[Range<u64>]) -> io::Result<Vec<Window>> {
        let get_length = |chunk: &Range<u64>| chunk.end - chunk.start;
        if chunks.iter().any(|chunk| chunk.end > self.blob.get_size()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let read_count = chunks.iter().map(get_length).sum::<u64>().div_ceil(TOTAL_WINDOW_BYTES).max(1);
        let get_first_range = |chunk: &Range<u64>| {
            chunk.start..chunk.end.min(chunk.start + get_length(chunk).div_ceil(read_count).max(MIN_WINDOW_BYTES))
        };
        // A stream reads ahead, so it must end at a column chunk that is only partly requested.
        let runs = chunks.split_inclusive(|chunk| get_first_range(chunk) != *chunk);
        let get_stream_end = |run: &[_]| {
            run.last().filter(|_| read_count > 1).map_or(self.blob.get_size(), |last| get_first_range(last).end)
        };
        let runs: Vec<_> = runs.map(|run| (run, get_stream_end(run))).collect();
        for (run, stream_end) in runs
            .iter()
            .filter(|(run, _)| read_count > 1 && run.windows(2).all(|pair| is_near(pair[0].end, pair[1].start)))
        {
            self.blob.prefetch_range(run[0].start..*stream_end);
        }
        let mut windows = Vec::with_capacity(chunks.len());
        for (run, stream_end) in runs {
            for chunk in run {
                let bytes = self.read_range(get_first_range(chunk), stream_end)?;
                let (read_size, buffer) = (bytes.len() as u64, Mutex::new((chunk.start, bytes)));
                let buffered = BufferedRange { blob: self.blob.clone(), end: chunk.end, read_size, buffer };
                buffered.blob.prefetch_range(buffered.get_range_at(chunk.start + read_size));
                windows.push(Window(Arc::new(buffered)));
            }
        }
        Ok(windows)
    }

    fn read_range(&mut self, range: Range<u64>, stream_end: u64) -> io::Result<Bytes> {
        let can_reach = |unread: &Range<u64>| is_near(unread.start, range.start) && range.end <= unread.end;
        let (mut stream, unread) = match self.stream.take().filter(|(_, unread)| can_reach(unread)) {
            Some(open) => open,
            None => {
                let unread = range.start..stream_end.max(range.end);
                (self.blob.read_range(unread.clone())?, unread)
            }
        };
        io::copy(&mut stream.by_ref().take(range.start - unread.start), &mut io::sink())?;
        let mut bytes = Vec::new();
        append_exact(&mut stream, range.end - range.start, &mut bytes)?;
        self.stream = Some((stream, range.end..unread.end));
        Ok(bytes.into())
    }
}

/// Returns an upper bound on the bytes that the windows on `chunks` hold between pages.
pub fn get_window_bytes(chunks: &[Range<u64>]) -> u64 {
    let total_bytes = chunks.iter().map(|chunk| chunk.end - chunk.start).fold(0, u64::saturating_add);
    total_bytes.min(TOTAL_WINDOW_BYTES + chunks.len() as u64 * MIN_WINDOW_BYTES)
}

fn is_near(from: u64, to: u64) -> bool {
    (from..from + MIN_WINDOW_BYTES).contains(&to)
}

fn append_exact(stream: &mut dyn Read, length: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.reserve_exact(length as usize);
    match stream.take(length).read_to_end(bytes)? as u64 == length {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

#[derive(Clone)]
pub struct Window(Arc<BufferedRange>);

struct BufferedRange {
    blob: Arc<dyn Blob>,
    end: u64,
    /// The number of bytes in each read.
    read_size: u64,
    /// The file offset and contents of the buffer.
    buffer: Mutex<(u64, Bytes)>,
}

impl BufferedRange {
    fn get_range_at(&self, start: u64) -> Range<u64> {
        start..self.end.min(start + self.read_size)
    }
}

impl Window {
    /// Opens a window on the end of the file, which contains the footer.
    pub fn open_footer(blob: &Arc<dyn Blob>) -> io::Result<Self> {
        let (end, buffer) = (blob.get_size(), Mutex::default());
        let window = Self(Arc::new(BufferedRange { blob: blob.clone(), end, read_size: end.max(1), buffer }));
        window.read_bytes(end.saturating_sub(MIN_WINDOW_BYTES), 0).map(|_| window)
    }

    fn read_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let buffered @ BufferedRange { blob, end, buffer, .. } = &*self.0;
        if start.saturating_add(length) > *end {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (buffer_start, buffer) = &mut *buffer.lock();
        let offset = start.checked_sub(*buffer_start).filter(|&offset| offset < buffer.len() as u64);
        let mut rest = offset.map_or_else(Bytes::new, |offset| buffer.slice(offset as usize..));
        if (rest.len() as u64) < length.max(1) {
            let mut bytes = rest.to_vec();
            let mut range = buffered.get_range_at(start + rest.len() as u64);
            // A page may span several reads.
            let read_count = (length.max(1) - rest.len() as u64).div_ceil(buffered.read_size);
            (1..=read_count)
                .for_each(|index| blob.prefetch_range(buffered.get_range_at(range.start + index * buffered.read_size)));
            bytes.reserve_exact((read_count * buffered.read_size).min(end - range.start) as usize);
            for _ in 0..read_count {
                append_exact(&mut blob.read_range(range.clone())?, range.end - range.start, &mut bytes)?;
                range = buffered.get_range_at(range.end);
            }
            rest = bytes.into();
            (*buffer_start, *buffer) = (start, rest.clone());
        }
        Ok(rest.slice(..length as usize))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.0.end
    }
}

impl ChunkReader for Window {
    type T = RangeCursor;

    fn get_read(&self, start: u64) -> Result<RangeCursor> {
        Ok(RangeCursor { window: self.clone(), offset: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.read_bytes(start, length as u64)?)
    }
}

/// A sequential reader that starts at an offset in a window.
pub struct RangeCursor {
    window: Window,
    offset: u64,
}

impl RangeCursor {
    pub fn get_offset(&self) -> u64 {
        self.offset
    }
}

impl Read for RangeCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.window.len().saturating_sub(self.offset).min(buffer.len() as u64);
        buffer[..length as usize].copy_from_slice(&self.window.read_bytes(self.offset, length)?);
        self.offset += length;
        Ok(length as usize)
    }
}
