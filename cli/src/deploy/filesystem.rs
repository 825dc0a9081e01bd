//! File operations whose errors name the path.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use snowchute_core::{Error, Result};

pub fn build_io_error(verb: &str, path: &Path, error: io::Error) -> Error {
    Error::from_source(format_args!("cannot {verb} {}", path.display()), error)
}

/// Returns `None` if the file does not exist. Line endings are converted to LF, because Git may have changed them.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.replace("\r\n", "\n"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(build_io_error("read", path, error)),
    }
}

/// Creates the parent directories too.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let result = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    result.map_err(|error| build_io_error("write", path, error))
}

/// Deletes a file, a directory tree, or a symbolic link without its target. An absent `path` is not an error.
pub fn remove_path(path: &Path) -> Result<()> {
    let remove =
        |metadata: fs::Metadata| if metadata.is_file() { fs::remove_file(path) } else { fs::remove_dir_all(path) };
    match path.symlink_metadata().and_then(remove) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(build_io_error("delete", path, error)),
        _ => Ok(()),
    }
}
