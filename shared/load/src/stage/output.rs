//! Writes staged Parquet to the work bucket.

use std::io::{self, Write};

use parking_lot::Mutex;
use snowchute_core::storage::{BlockingUpload, BlockingUploader, Bucket};
use snowchute_core::{Result, generate_unique_suffix};
use snowchute_model::{Output, OutputFile, OutputKind};
use snowchute_warehouse::StagedFile;

/// The number of upload parts that fit in the memory budget of one load.
const MAX_CONCURRENT_PARTS: usize = 5;

/// The converter's output. It must be created in the async runtime, and used on a blocking thread.
pub struct BucketOutput {
    key_prefix: String,
    uploader: BlockingUploader,
    finished_files: Mutex<Vec<(OutputKind, StagedFile)>>,
}

impl BucketOutput {
    pub fn new(work_bucket: &Bucket, key_prefix: String) -> Self {
        let uploader = BlockingUploader::new(work_bucket, MAX_CONCURRENT_PARTS);
        Self { key_prefix, uploader, finished_files: Mutex::default() }
    }

    /// Blocks until every finished file is uploaded.
    pub fn wait_for_uploads(&self) -> Result<()> {
        self.uploader.wait_for_uploads()
    }

    pub fn list_files(&self, output_kind: OutputKind) -> Vec<StagedFile> {
        let files = self.finished_files.lock();
        files.iter().filter(|(kind, _)| *kind == output_kind).map(|(_, file)| file.clone()).collect()
    }
}

impl Output for BucketOutput {
    fn create_file(&self, output_kind: OutputKind) -> io::Result<Box<dyn OutputFile + '_>> {
        // Keys are unique, so the load history of `COPY` or of a pipe cannot mistake one file for another.
        let upload = self.uploader.start_upload(&format!("{}-{}.parquet", self.key_prefix, generate_unique_suffix()));
        Ok(Box::new(StagedFileWriter { output: self, output_kind, upload }))
    }

    fn discard_files(&self) -> io::Result<()> {
        // An upload error is irrelevant, since the files are about to be deleted.
        let _ = self.wait_for_uploads();
        let keys: Vec<String> = self.finished_files.lock().drain(..).map(|(_, file)| file.key).collect();
        self.uploader.delete_objects(keys).map_err(io::Error::other)
    }
}

struct StagedFileWriter<'a> {
    output: &'a BucketOutput,
    output_kind: OutputKind,
    upload: BlockingUpload<'a>,
}

impl Write for StagedFileWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}

impl OutputFile for StagedFileWriter<'_> {
    fn finish_file(self: Box<Self>) -> io::Result<()> {
        let file = StagedFile { key: self.upload.get_key().to_owned(), size: self.upload.get_size() };
        self.output.finished_files.lock().push((self.output_kind, file));
        self.upload.finish_upload().map_err(io::Error::other)
    }
}
