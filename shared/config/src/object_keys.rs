//! The object keys that a pipeline must recognize: directories, manifests, extraction markers and escaped keys.
//!
//! These names are stored in buckets and ledgers, so they must never change.

use chrono::{DateTime, NaiveDateTime, Utc};

/// The source name of a bucket's root directory, whose prefix is empty.
pub const ROOT_NAME: &str = "./";
/// The work bucket prefix of staged Parquet. A lifecycle rule expires the files that a crash leaves under it.
pub const STAGING_PREFIX: &str = "staging/";
pub const MANIFESTS_PREFIX: &str = "manifests/v1/";
/// Starts each escaped segment of a key that `object_store` cannot represent. It is the Unicode symbol for NUL.
pub const ESCAPE_CHAR: char = '\u{2400}';

const SLOT_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// Hadoop and Spark skip file names that start with `_`.
const EXTRACTION_MARKER_PREFIX: &str = "_EXTRACTED_";

/// Returns the source name of the directory that contains `key`. The name ends with a slash.
pub fn get_directory_name(key: &str) -> &str {
    key.rfind('/').map_or(ROOT_NAME, |index| &key[..=index])
}

pub fn is_directory_name(source_name: &str) -> bool {
    source_name.ends_with('/') && !["http://", "https://"].iter().any(|scheme| source_name.starts_with(scheme))
}

/// Returns the key prefix of the files in the directory `directory_name`.
pub fn get_prefix(directory_name: &str) -> &str {
    if directory_name == ROOT_NAME { "" } else { directory_name }
}

/// Returns the key prefix of the manifests of `feed`.
pub fn get_feed_prefix(feed: &str) -> String {
    format!("{MANIFESTS_PREFIX}{feed}/")
}

/// Returns the feed id and the file name, or `None` if `key` is not the key of a manifest.
pub fn split_key(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix(MANIFESTS_PREFIX)?.split_once('/').filter(|_| parse_key_slot(key).is_some())
}

/// Returns the slot of a manifest, or `None` if `key` is not the key of a manifest.
pub fn parse_key_slot(key: &str) -> Option<DateTime<Utc>> {
    let (_feed, file_name) = key.strip_prefix(MANIFESTS_PREFIX)?.split_once('/')?;
    let (slot, _round) = file_name.strip_suffix(".json")?.split_once('.')?;
    parse_slot_name(slot)
}

/// Formats `slot` for the keys of manifests, responses and checkpoints.
pub fn format_slot_name(slot: DateTime<Utc>) -> String {
    slot.format(SLOT_FORMAT).to_string()
}

pub fn parse_slot_name(name: &str) -> Option<DateTime<Utc>> {
    Some(NaiveDateTime::parse_from_str(name, SLOT_FORMAT).ok()?.and_utc())
}

/// Returns the key of an extraction marker. It includes `pipeline`, because several pipelines can extract members of
/// one archive.
pub fn format_marker_key(archive_key: &str, pipeline: &str) -> String {
    format!("{archive_key}/{EXTRACTION_MARKER_PREFIX}{pipeline}")
}

/// Returns whether `key` is an extraction marker, which no pipeline reads.
pub fn is_marker_key(key: &str) -> bool {
    key.rsplit('/').next().is_some_and(|name| name.starts_with(EXTRACTION_MARKER_PREFIX))
}

pub fn is_escaped_key(key: &str) -> bool {
    key.split('/').any(|segment| segment.starts_with(ESCAPE_CHAR))
}
