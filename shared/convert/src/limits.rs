//! Size limits. Input that exceeds one is refused. Each is well above the sizes of ordinary files.

pub(crate) mod memory;

/// Columns in one load.
pub const MAX_COLUMNS: usize = 10_000;

/// Bytes in one row or record. A Snowflake `VARCHAR` holds no more.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// Bytes in the rows that `skip_footer` drops. They are buffered, since only the end of the file identifies them.
pub const MAX_FOOTER_BYTES: usize = 32 << 20;

/// Bytes of a workbook that must be buffered: its decompressed shared strings or styles, or an xls file.
pub const MAX_WORKBOOK_BUFFER_BYTES: u64 = 128 << 20;

/// Levels of nesting in one value, in any format that nests.
pub const MAX_NESTING_DEPTH: usize = 200;

/// Bytes of a file that cannot be streamed, such as a zip or a workbook, when it is compressed or in an archive.
pub const MAX_BUFFERED_BYTES: u64 = 128 << 20;

/// Entries in one archive, including directories and the entries of nested archives.
pub const MAX_MEMBERS: usize = 250_000;

/// Bytes in a zip's central directory, or in the names of a tar.
pub const MAX_DIRECTORY_BYTES: u64 = 48 << 20;

/// Nested layers of archives and compression. A `.csv.gz` in a `.tar.gz` has three.
pub const MAX_LAYERS: usize = 6;

/// Bytes in the window of an xz, LZMA or zstd stream. `xz -9` uses half of this, and `zstd --ultra -22` all of it.
pub const MAX_WINDOW_BYTES: u64 = 128 << 20;

/// Nested layers of xz, LZMA, zstd or PPMd. Each allocates its own window.
pub const MAX_WINDOWED_LAYERS: usize = 2;

/// Decompressed bytes that are allowed for a file of any size.
pub const BASE_UNPACKED_BYTES: u64 = 1 << 30;

/// Further decompressed bytes that are allowed for each byte of the file. Deflate cannot exceed a ratio of 1,032.
pub const MAX_UNPACKED_RATIO: u64 = 2_000;

/// Decompressed bytes of one file, regardless of its size.
pub const MAX_UNPACKED_BYTES: u64 = 256 << 30;

/// Bytes in the values of one Parquet or Avro row, each of which is within [`MAX_RECORD_BYTES`].
pub const MAX_DECODED_ROW_BYTES: usize = 64 << 20;

/// Bytes in all the column names of a load.
pub const MAX_COLUMN_NAME_BYTES: usize = 4 << 20;

/// Bytes in an XML element's name, an Avro type's name, or the captures of `members` for one member.
pub const MAX_IDENTIFIER_BYTES: usize = 1 << 10;

/// Elements and attributes in one XML record.
pub const MAX_XML_RECORD_NODES: usize = 1_000_000;

/// Rows that one record has in one child table.
pub const MAX_CHILD_ROWS: usize = 1_000_000;

/// Bytes in the parent fields that follow their records, which are retained for the second pass.
pub const MAX_LATE_FIELD_BYTES: usize = 64 << 20;

/// Values in the JSON of an Avro schema. A column has about ten.
pub const MAX_AVRO_SCHEMA_VALUES: usize = 250_000;

/// Returns the number of bytes that a file of `file_bytes` may decompress or expand to.
pub fn get_unpacked_limit(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(MAX_UNPACKED_RATIO).saturating_add(BASE_UNPACKED_BYTES).min(MAX_UNPACKED_BYTES)
}

/// Returns the number of decoded bytes that the Parquet or xls reader may buffer for a file of `file_bytes`. Large
/// files have large pages, so the limit grows with the file, up to half of the smallest function's memory.
pub fn get_decoded_limit(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(8).saturating_add(MAX_BUFFERED_BYTES).min(512 << 20)
}

/// The maximum number of invalid rows in the report of a refusal.
pub(crate) const MAX_REPORTED_ROWS: usize = 100;
