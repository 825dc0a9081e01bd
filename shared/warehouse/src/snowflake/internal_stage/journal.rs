//! A local record of the stage's directories, from which a later process removes those that a crash left.
//!
//! Each directory has a file of the same name, which lists the local files that were uploaded to it. The uploading
//! process locks that file, so an unlocked one belongs to a process that has ended.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use snowchute_core::generate_unique_suffix;

const NAME_PREFIX: &str = "load-";

pub struct Journal {
    pub path: PathBuf,
}

/// A locked entry. Dropping it leaves the directory to the next process.
pub struct JournalEntry {
    /// The name of the directory in the stage.
    pub directory: String,
    /// The keys of the directory's files in the work directory.
    pub keys: Vec<String>,
    path: PathBuf,
    _locked_file: File,
}

/// Returns whether `name` has the format of a directory that snowchute creates. It is then safe to use in SQL.
pub fn is_directory_name(name: &str) -> bool {
    name.strip_prefix(NAME_PREFIX).is_some_and(is_unique_suffix)
}

/// Returns whether `key` has the format of a Parquet file that the converter stages.
pub fn is_staged_file_key(key: &str) -> bool {
    let name = key.strip_suffix(".parquet").and_then(|stem| stem.rsplit_once('-'));
    name.is_some_and(|(_, suffix)| is_unique_suffix(suffix))
}

fn is_unique_suffix(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Journal {
    /// Records a new directory for the local files at `keys`.
    pub fn create_entry(&self, keys: Vec<String>) -> io::Result<JournalEntry> {
        fs::create_dir_all(&self.path)?;
        let directory = format!("{NAME_PREFIX}{}", generate_unique_suffix());
        let path = self.path.join(&directory);
        let mut file = File::create_new(&path)?;
        // The keys are written under the lock, so that no other process can delete files that are in use.
        file.lock()?;
        file.write_all(keys.join("\n").as_bytes())?;
        Ok(JournalEntry { directory, keys, path, _locked_file: file })
    }

    /// Locks and returns the entries that no process holds. Skips those that cannot be read.
    pub fn claim_abandoned_entries(&self) -> Vec<JournalEntry> {
        let claim_entry = |entry: fs::DirEntry| {
            let directory = entry.file_name().into_string().ok().filter(|name| is_directory_name(name))?;
            let (mut file, mut text) = (File::open(entry.path()).ok()?, String::new());
            file.try_lock().ok()?;
            file.read_to_string(&mut text).ok()?;
            let keys = text.lines().map(str::to_owned).collect();
            Some(JournalEntry { directory, keys, path: entry.path(), _locked_file: file })
        };
        fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(claim_entry).collect()
    }
}

impl JournalEntry {
    /// Deletes the entry, after its directory has been removed. If that fails, a later process repeats the removal.
    pub fn delete_entry(self) {
        let _ = fs::remove_file(&self.path);
    }
}
