//! A [`Blob`] over a local file.

use std::fs::File;
use std::io;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use snowchute_model::Blob;

/// A file on a local disk, opened only while it is read.
pub struct LocalFile {
    path: PathBuf,
    size: u64,
}

impl LocalFile {
    pub fn new(path: &Path) -> io::Result<Self> {
        Ok(Self { size: path.metadata()?.len(), path: path.to_owned() })
    }
}

impl Blob for LocalFile {
    fn get_size(&self) -> u64 {
        self.size
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Box::new(file.take(range.end - range.start)))
    }
}
