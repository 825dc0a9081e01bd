//! Waits for local files that are still being written. An object in a bucket always appears complete.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use snowchute_config::Location;
use tokio::time::Instant;

use super::bucket::Bucket;
use crate::{Clock, Error, ObjectVersion, Result};

const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a delimited file that ends inside a line must be unmodified. Its writer may reopen it for each write.
const INCOMPLETE_LINE_DELAY: Duration = Duration::from_millis(500);
/// The formats in which a truncated file still parses.
const DELIMITED_EXTENSIONS: [&str; 6] = ["csv", "tsv", "psv", "tab", "txt", "dat"];
/// File times come from a clock that can lag the system clock by one scheduler tick.
const FILE_CLOCK_RESOLUTION: Duration = Duration::from_millis(20);

impl Bucket {
    /// Returns whether `key` is a local file that is open for writing, or was just modified and ends inside a line.
    pub fn is_being_written(&self, key: &str) -> bool {
        let Location::Directory(directory) = &self.location else { return false };
        // If the file cannot be inspected, the subsequent read reports the error.
        inspect_file(&directory.join(key)).unwrap_or(false)
    }

    /// Waits until no file of `source` is being written, and fails after `WRITER_TIMEOUT`. Returns whether it had to
    /// wait, in which case `source` may be an outdated version.
    pub async fn wait_for_writers(&self, source: &ObjectVersion) -> Result<bool> {
        let keys: Vec<&String> = match &source.directory {
            Some(directory) => directory.parts.iter().map(|part| &part.key).collect(),
            None => vec![&source.key],
        };
        let (deadline, mut has_waited) = (Instant::now() + WRITER_TIMEOUT, false);
        for key in keys {
            while self.is_being_written(key) {
                if Instant::now() >= deadline {
                    return Err(Error::Retryable(format!(
                        "{key} is still being written after {} s; it can load once its writer has closed it",
                        WRITER_TIMEOUT.as_secs()
                    )));
                }
                tokio::time::sleep(POLL_INTERVAL).await;
                has_waited = true;
            }
        }
        Ok(has_waited)
    }
}

fn inspect_file(path: &Path) -> io::Result<bool> {
    let metadata = path.metadata()?;
    let is_recent = metadata.modified()?.elapsed().is_ok_and(|age| age < INCOMPLETE_LINE_DELAY);
    Ok(is_open_for_writing(path, &metadata)? || (is_recent && has_incomplete_last_line(path)?))
}

fn has_incomplete_last_line(path: &Path) -> io::Result<bool> {
    let extension = path.extension().unwrap_or_default();
    if !DELIMITED_EXTENSIONS.iter().any(|delimited| extension.eq_ignore_ascii_case(delimited)) {
        return Ok(false);
    }
    let (mut file, mut last_byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last_byte)?;
    // A line of UTF-16 ends in a zero byte.
    Ok(!matches!(last_byte, [b'\n' | b'\r' | 0]))
}

/// The files that processes had open at `time`, from Linux's `/proc`. It is empty on other systems.
struct WriterSnapshot {
    time: SystemTime,
    /// The `/proc/PID/fd/N` links to each file.
    descriptors: HashMap<PathBuf, Vec<PathBuf>>,
}

impl WriterSnapshot {
    fn scan_processes() -> Self {
        let list_entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
        let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        // The time is compared with file times, so it comes from the system clock instead of the project's.
        let mut snapshot = Self { time: Clock::default().get_time().into(), descriptors: HashMap::new() };
        for process in list_entries("/proc".into()).filter(is_process) {
            for descriptor in list_entries(process.path().join("fd")).map(|entry| entry.path()) {
                if let Some(file) = fs::read_link(&descriptor).ok().filter(|file| file.is_absolute()) {
                    snapshot.descriptors.entry(file).or_default().push(descriptor);
                }
            }
        }
        snapshot
    }
}

/// Reuses one snapshot for every file that last changed before it, so a sweep of many files scans `/proc` once.
fn is_open_for_writing(path: &Path, metadata: &Metadata) -> io::Result<bool> {
    static SNAPSHOT: Mutex<Option<WriterSnapshot>> = Mutex::new(None);
    let earliest_valid_time = get_change_time(metadata)? + FILE_CLOCK_RESOLUTION;
    let mut snapshot = SNAPSHOT.lock();
    snapshot.take_if(|snapshot| snapshot.time < earliest_valid_time);
    let descriptors = &snapshot.get_or_insert_with(WriterSnapshot::scan_processes).descriptors;
    let path = path.canonicalize()?;
    Ok(descriptors.get(&path).into_iter().flatten().any(|descriptor| is_write_descriptor(descriptor, &path)))
}

/// Returns whether `descriptor` is still open on `path` with write access.
fn is_write_descriptor(descriptor: &Path, path: &Path) -> bool {
    const ACCESS_MODE_MASK: u32 = 0o3;
    let read_flags = || {
        let info = fs::read_to_string(descriptor.to_str()?.replace("/fd/", "/fdinfo/")).ok()?;
        u32::from_str_radix(info.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8).ok()
    };
    fs::read_link(descriptor).is_ok_and(|target| target == path)
        && read_flags().is_some_and(|flags| flags & ACCESS_MODE_MASK != 0)
}

/// Returns the inode change time, which unlike the modification time also advances on a rename or backdating.
#[cfg(unix)]
fn get_change_time(metadata: &Metadata) -> io::Result<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    Ok(SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32))
}

#[cfg(not(unix))]
fn get_change_time(metadata: &Metadata) -> io::Result<SystemTime> {
    metadata.modified()
}
