//! Names that wildcards do not match: hidden files, writers' metadata files, and temporary files.
//!
//! A name that merely starts with `_` is not hidden, because skipping `_orders.csv` would lose its rows silently.

use std::borrow::Cow;

/// Inserted before a path segment that is hidden by its start, and after one that is hidden by its end. No wildcard
/// matches it, so only a pattern segment with a literal character at that end can match the name.
pub const HIDDEN_MARKER: char = '\0';

const PREFIXES: [&str; 8] =
    [".", "~$", "_committed_", "_started_", "_SUCCESS.", "_tmp.", "_task_tmp.", "_impala_insert_staging"];
const SUFFIXES: [&str; 11] = [
    ".crc",
    ".tmp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".inprogress",
    "._COPYING_",
    "_$folder$",
    ":Zone.Identifier",
    "~",
];
/// Complete names, which count as hidden by their start.
const WRITER_NAMES: [&str; 10] = [
    "_SUCCESS",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    "_delta_log",
    "_symlink_format_manifest",
    "__magic",
    "__MACOSX",
    "$RECYCLE.BIN",
];
/// Complete names, which count as hidden by both ends, so that neither `d*` nor `*.ini` matches `desktop.ini`.
const SYSTEM_NAMES: [&str; 5] = ["Thumbs.db", "ehthumbs.db", "desktop.ini", "Icon\r", "System Volume Information"];

fn contains_name(names: &[&str], segment: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(segment))
}

pub(super) fn has_hidden_start(segment: &str) -> bool {
    let is_prefix = |prefix: &&str| segment.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    PREFIXES.iter().any(is_prefix) || contains_name(&WRITER_NAMES, segment) || contains_name(&SYSTEM_NAMES, segment)
}

pub(super) fn has_hidden_end(segment: &str) -> bool {
    let is_suffix = |suffix: &&str| {
        segment.get(segment.len().saturating_sub(suffix.len())..).is_some_and(|end| end.eq_ignore_ascii_case(suffix))
    };
    SUFFIXES.iter().any(is_suffix) || contains_name(&SYSTEM_NAMES, segment)
}

/// Returns whether any segment of `path` is a hidden name, a writer's metadata file, or a temporary name.
pub fn is_hidden_path(path: &str) -> bool {
    path.split('/').any(|segment| has_hidden_start(segment) || has_hidden_end(segment))
}

/// Inserts [`HIDDEN_MARKER`] at the hidden ends of each segment of `path`.
pub fn mark_hidden_segments(path: &str) -> Cow<'_, str> {
    if !is_hidden_path(path) {
        return path.into();
    }
    let mark_segment = |segment: &str| -> String {
        let [start, end] =
            [has_hidden_start(segment), has_hidden_end(segment)].map(|is_hidden| is_hidden.then_some(HIDDEN_MARKER));
        start.into_iter().chain(segment.chars()).chain(end).collect()
    };
    path.split('/').map(mark_segment).collect::<Vec<_>>().join("/").into()
}
