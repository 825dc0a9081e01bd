//! A converter output that retains only the data for previewing the first rows.

use std::io::{self, Write};

use parking_lot::Mutex;
use snowchute_model::{Output, OutputFile, OutputKind};

/// Retains the first staged file in memory, and discards the others.
#[derive(Default)]
pub struct PreviewOutput {
    first_file: Mutex<Option<Vec<u8>>>,
}

impl PreviewOutput {
    pub fn into_file(self) -> Option<Vec<u8>> {
        self.first_file.into_inner()
    }
}

impl Output for PreviewOutput {
    fn create_file(&self, kind: OutputKind) -> io::Result<Box<dyn OutputFile + '_>> {
        let is_retained = kind == OutputKind::Rows && self.first_file.lock().is_none();
        Ok(Box::new(PreviewFile { output: self, bytes: is_retained.then(Vec::new) }))
    }

    fn discard_files(&self) -> io::Result<()> {
        *self.first_file.lock() = None;
        Ok(())
    }
}

struct PreviewFile<'a> {
    output: &'a PreviewOutput,
    bytes: Option<Vec<u8>>,
}

impl Write for PreviewFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.as_mut().map_or(Ok(bytes.len()), |buffer| buffer.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputFile for PreviewFile<'_> {
    fn finish_file(self: Box<Self>) -> io::Result<()> {
        if self.bytes.is_some() {
            *self.output.first_file.lock() = self.bytes;
        }
        Ok(())
    }
}
