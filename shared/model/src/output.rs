//! The destination of the Parquet files of a conversion.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

/// The kind of rows in a staged file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    Rows,
    RejectedRows,
    /// The rows of the child table at this index of the options.
    ChildRows(usize),
}

/// Receives the Parquet files of one load. Several files may be open concurrently.
pub trait Output: Sync {
    fn create_file(&self, kind: OutputKind) -> io::Result<Box<dyn OutputFile + '_>>;

    /// Deletes every file created so far, because a second pass will write them again.
    fn discard_files(&self) -> io::Result<()>;
}

/// A file that is being written. Dropping it before `finish_file` must discard it.
pub trait OutputFile: Write + Send {
    fn finish_file(self: Box<Self>) -> io::Result<()>;
}

/// An [`Output`] that retains its finished files in memory.
#[derive(Default)]
pub struct MemoryOutput {
    files: Mutex<Vec<(OutputKind, Vec<u8>)>>,
    discard_count: AtomicU32,
}

impl MemoryOutput {
    /// Returns the kind and the bytes of each file, in the order in which they were finished.
    pub fn into_files(self) -> Vec<(OutputKind, Vec<u8>)> {
        self.files.into_inner()
    }

    /// Returns the number of calls to [`Output::discard_files`].
    pub fn get_discard_count(&self) -> u32 {
        self.discard_count.load(Ordering::Relaxed)
    }
}

impl Output for MemoryOutput {
    fn create_file(&self, kind: OutputKind) -> io::Result<Box<dyn OutputFile + '_>> {
        Ok(Box::new(MemoryFile { output: self, kind, bytes: Vec::new() }))
    }

    fn discard_files(&self) -> io::Result<()> {
        self.files.lock().clear();
        self.discard_count.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

struct MemoryFile<'a> {
    output: &'a MemoryOutput,
    kind: OutputKind,
    bytes: Vec<u8>,
}

impl Write for MemoryFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputFile for MemoryFile<'_> {
    fn finish_file(self: Box<Self>) -> io::Result<()> {
        self.output.files.lock().push((self.kind, self.bytes));
        Ok(())
    }
}
