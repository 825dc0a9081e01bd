//! The options of a conversion.

use chrono::{DateTime, Utc};
use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column::Column;
use crate::column_names;
use crate::column_type::ColumnType;
use crate::fixed_width::FixedWidthField;
use crate::format::Format;
use crate::glob::Pattern;
use crate::hint::{Diagnostic, Hint};
use crate::route::Route;
use crate::trailer::Trailer;
use crate::transform_options::{Protection, TransformOptions};

#[derive(Clone, Default)]
pub struct Options {
    pub read: ReadOptions,
    pub values: ValueOptions,
    pub transforms: TransformOptions,
    /// The entries of the pipeline's `columns`.
    pub declared: Vec<DeclaredColumn>,
    /// If not empty, the only columns to keep.
    pub select: Vec<String>,
    /// The table's current columns.
    pub table: Vec<Column>,
    /// The table's types must not change, so a value that fits one is converted to it.
    pub is_frozen: bool,
    /// The columns of the pipeline's `key`. Inference preserves the text format of their values.
    pub key: Vec<String>,
    /// Whether a row is invalid if every column of `key` is empty.
    pub requires_key: bool,
    /// The column of `delete_when`.
    pub delete_column: Option<String>,
    /// The text of each value of `delete_column` that marks a delete.
    pub delete_markers: Vec<String>,
    pub children: Vec<ChildOptions>,
    /// Whether each row has the column `_children_hash`.
    pub hashes_children: bool,
    /// In the options of a child, the parent's columns that each row repeats, if the parent has them.
    pub parent_key: Vec<String>,
    pub max_rejected: u64,
    /// The value of the `_load_id` column.
    pub load_id: String,
    pub source_time: DateTime<Utc>,
    /// The number of threads that parse and compress. With 0 or 1, the conversion runs on the caller's thread.
    pub threads: usize,
}

impl Options {
    /// Returns whether some values of the input must appear neither in the output nor in a message.
    pub fn has_hidden_values(&self) -> bool {
        let mut protections = self.transforms.protected_fields.iter().map(|field| &field.protection);
        !self.select.is_empty()
            || protections.any(|protection| !matches!(protection, Protection::ChildTable { .. }))
            || self.children.iter().any(|child| child.options.has_hidden_values())
    }

    /// Iterates over the names of the columns that the converter fills from another table's rows.
    pub fn iter_derived_names(&self) -> impl Iterator<Item = String> {
        let key_names = self.parent_key.iter().map(|name| column_names::format_parent_name(name));
        key_names.chain(self.hashes_children.then(|| column_names::CHILDREN_HASH.to_owned()))
    }
}

/// The options of one child table.
#[derive(Clone)]
pub struct ChildOptions {
    pub table: String,
    /// The dotted path from a record to the array.
    pub path: String,
    /// The options for its rows. Their paths start at an element.
    pub options: Options,
}

impl ChildOptions {
    /// Returns `diagnostic`, which is about this table's rows, with the names that its columns have in the config.
    pub fn qualify_diagnostic(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let mut key = format!("{}.NAME", self.path);
        for hint in &mut diagnostic.hints {
            if let Hint::DeclareType { column, .. } = hint {
                key = format!("{}.{column}", self.path);
                column.clone_from(&key);
            }
        }
        if diagnostic.message.contains("`columns") {
            diagnostic.message += &format!("; for a column of this child table, write `columns.\"{key}\"`");
        }
        diagnostic
    }
}

/// The options that determine how bytes are decoded into rows. The config reference describes each of them.
#[derive(Clone, Default)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub encoding: Option<&'static Encoding>,
    pub csv: CsvOptions,
    pub grid: GridOptions,
    pub fixed_width: Vec<FixedWidthField>,
    pub trailer: Option<Trailer>,
    pub records: Option<String>,
    pub entries: Vec<String>,
    pub raw: bool,
    pub sheet: Option<String>,
    pub archive: ArchiveOptions,
    /// The files, members and sheets to read, if a source fills several tables.
    pub route: Route,
}

#[derive(Clone, Default)]
pub struct CsvOptions {
    /// Never empty.
    pub delimiter: Option<String>,
    /// The prefix of lines to skip.
    pub comment: Option<String>,
    /// `Some(None)` disables quoting.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub trim: Option<bool>,
}

/// The options that locate the table among the rows of a CSV file or a sheet.
#[derive(Clone, Default)]
pub struct GridOptions {
    /// By default the first row of the table is its header, unless it looks like data.
    pub header: Option<Header>,
    pub skip_rows: Option<usize>,
    /// By default a footer is inferred.
    pub skip_footer: Option<usize>,
    pub ragged_rows: bool,
}

/// `true` if the file has a header row, `false` if it has none, or the column names for a file that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or a list of column names")]
pub enum Header {
    Present(bool),
    Names(Vec<String>),
}

#[derive(Clone, Default)]
pub struct ArchiveOptions {
    pub members: Option<Pattern>,
    pub password: Option<String>,
    pub pgp: PgpKeys,
    /// The code page of member names that are neither flagged as UTF-8 nor valid as it.
    pub name_encoding: Option<&'static Encoding>,
}

/// The values of the pipeline's `pgp` table. Keys are ASCII-armored.
#[derive(Clone, Default)]
pub struct PgpKeys {
    pub private_key: Option<String>,
    pub passphrase: Option<String>,
    pub signer: Option<String>,
}

/// The options that determine how text is parsed into values.
#[derive(Clone, Default)]
pub struct ValueOptions {
    pub null_values: Vec<String>,
    pub decimal_comma: Option<bool>,
    /// A `strftime` format, which is tried before the built-in formats.
    pub date_format: Option<String>,
    /// A `strftime` format, which is tried before `date_format` and the built-in formats.
    pub timestamp_format: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct DeclaredColumn {
    pub name: String,
    /// The headers, keys or dotted paths that populate the column, in order of precedence. If it is empty, `name` does.
    pub from: Vec<String>,
    pub column_type: Option<ColumnType>,
    /// A file that lacks the column is refused.
    pub must_exist: bool,
    /// A row that has no value in the column is invalid.
    pub not_null: bool,
}

impl DeclaredColumn {
    pub fn get_source_paths(&self) -> &[String] {
        if self.from.is_empty() { std::slice::from_ref(&self.name) } else { &self.from }
    }
}
