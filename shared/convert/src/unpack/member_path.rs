//! Decodes, normalizes and classifies member paths.

use encoding_rs::Encoding;
use snowchute_model::Format;

const COMPRESSION_SUFFIXES: [&str; 6] = ["gz", "gzip", "bz2", "xz", "zst", "zstd"];
const OPENPGP_SUFFIXES: [&str; 3] = ["pgp", "gpg", "asc"];

/// Decodes `raw` as UTF-8, or else in `code_page`. Many zips use UTF-8 without setting the flag for it.
pub fn decode_name(raw: &[u8], code_page: Option<&'static Encoding>) -> Option<String> {
    let configured = || Some(code_page?.decode_without_bom_handling_and_without_replacement(raw)?.into_owned());
    str::from_utf8(raw).ok().map(str::to_owned).or_else(configured)
}

/// Returns `name` with `/` as its separator, and with no drive, root, `.` or empty segment.
pub fn normalize_path(name: &str) -> String {
    let has_drive = matches!(name.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..]);
    let parts = name.split(['/', '\\']).skip(has_drive.into());
    parts.filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

pub fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns the extension of `path` in lower case, or an empty string.
pub fn get_extension(path: &str) -> String {
    split_extension(path).1.to_ascii_lowercase()
}

pub fn split_extension(path: &str) -> (&str, &str) {
    let is_extension = |(stem, tail): &(&str, &str)| !get_file_name(stem).is_empty() && !tail.contains('/');
    path.rsplit_once('.').filter(is_extension).unwrap_or((path, ""))
}

/// Returns `path` without a suffix such as `.gz`.
pub fn strip_compression_suffix(path: &str) -> &str {
    if COMPRESSION_SUFFIXES.contains(&get_extension(path).as_str()) { split_extension(path).0 } else { path }
}

/// Returns `path` without a suffix such as `.pgp`.
pub fn strip_openpgp_suffix(path: &str) -> &str {
    if OPENPGP_SUFFIXES.contains(&get_extension(path).as_str()) { split_extension(path).0 } else { path }
}

pub fn is_archive(path: &str) -> bool {
    matches!(
        get_extension(strip_compression_suffix(path)).as_str(),
        "zip" | "tar" | "tgz" | "tbz" | "tbz2" | "txz" | "tzst"
    )
}

/// Returns whether `path` is a metadata file of Finder, Explorer or Office.
pub fn is_os_metadata_file(path: &str) -> bool {
    const DIRECTORIES: [&str; 6] =
        ["__MACOSX", ".Spotlight-V100", ".Trashes", ".fseventsd", "$RECYCLE.BIN", "System Volume Information"];
    const FILES: [&str; 5] = [".DS_Store", "Icon\r", "Thumbs.db", "ehthumbs.db", "desktop.ini"];
    let name = get_file_name(path);
    path.split('/').any(|part| DIRECTORIES.contains(&part))
        || FILES.iter().any(|file| file.eq_ignore_ascii_case(name))
        || ["._", "~$", ".~lock."].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with(":Zone.Identifier")
}

/// Returns the kind of data that `path` denotes: an empty string if it is unknown, or `None` if the file is not data.
pub fn get_data_kind(path: &str) -> Option<&'static str> {
    const CONTROL_FILES: [&str; 3] = ["md5sums", "sha256sums", "_success"];
    let path = strip_compression_suffix(strip_openpgp_suffix(path));
    match get_extension(path).as_str() {
        extension if let Some(format) = Format::from_extension(extension) => Some(match format {
            Format::Csv | Format::FixedWidth => "csv",
            Format::Json | Format::Jsonl => "json",
            Format::Excel => "workbook",
            Format::Xml => "xml",
            Format::Parquet => "parquet",
            Format::Avro => "avro",
        }),
        "pdf" | "md" | "rst" | "rtf" | "doc" | "docx" | "odt" | "ppt" | "pptx" | "htm" | "html" | "xsd" => None,
        "png" | "jpg" | "jpeg" | "gif" | "svg" | "crc" | "md5" | "sha1" | "sha256" | "sig" => None,
        _ if has_stem(path, &CONTROL_FILES) => None,
        _ => Some(""),
    }
}

/// Returns whether `path` is named like documentation, and has no extension of a data format.
pub fn has_document_name(path: &str) -> bool {
    const DOCUMENTATION_FILE_NAMES: [&str; 6] = ["readme", "read me", "license", "licence", "copying", "changelog"];
    get_data_kind(path) == Some("") && has_stem(strip_compression_suffix(path), &DOCUMENTATION_FILE_NAMES)
}

fn has_stem(path: &str, stems: &[&str]) -> bool {
    stems.iter().any(|stem| stem.eq_ignore_ascii_case(split_extension(get_file_name(path)).0))
}

/// Returns the reason why it is unsafe to write an object at `path`, or `None` if it is safe.
pub fn check_path_safety(path: &str) -> Option<&'static str> {
    const MAX_FILE_NAME_BYTES: usize = 240;
    path.split('/').find_map(|part| match part {
        ".." => Some("its path has `..`, which leads out of the directory"),
        _ if part.contains(char::is_control) => Some("its name has a control character"),
        _ if part.len() > MAX_FILE_NAME_BYTES => Some("a part of its path has more than 240 bytes"),
        _ => None,
    })
}
