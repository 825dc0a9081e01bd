//! One `[pipelines.NAME]` table, as it is deserialized. The doc comments of its fields generate the config reference.
//!
//! The JSON serialization of this struct is hashed into the refusal fingerprint. Adding, renaming or reordering a field
//! therefore retries every refused source once.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snowchute_model::{Format, Header, Pattern, Trailer};

use crate::columns::ColumnConfig;
use crate::deletion::DeleteCondition;
use crate::fetch::Fetch;
use crate::hooks::Hook;
use crate::location::Location;
use crate::one_or_many::OneOrMany;
use crate::pgp::Pgp;
use crate::policies::{Delivery, Mode, OnOverwrite, SchemaPolicy};
use crate::scalars::{ConfigDuration, ConfigTimestamp, CsvChar, CsvString, Encoding, Identifier, SecretName};
use crate::schedule::Schedule;
use crate::table_template::TableTemplate;
use crate::timezone::Timezone;

/// A pipeline reads files or fetches a URL, and loads the data into a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Pipeline", default, deny_unknown_fields)]
pub struct RawPipeline {
    /// `false` pauses the pipeline: it fetches, extracts and loads nothing, and raises no alert. When it is enabled
    /// again, the next sweep processes what arrived in the meantime.
    #[serde(skip_serializing)]
    pub enabled: Option<bool>,
    /// A glob that selects objects in the landing bucket. `*`, `?` and `[0-9]` match within one directory, `**` matches
    /// across directories, and `{name}` captures part of the path as a column. Wildcards skip hidden and temporary
    /// files.
    pub files: Option<Pattern>,
    /// The directory or bucket URL that `files` selects from. Defaults to `storage.landing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landing: Option<Location>,
    /// If `true`, the files of each directory form one load, as for Spark's part files. In `replace` mode, `false`
    /// makes each file supersede the others, even if they are named like part files.
    pub multipart: Option<bool>,
    /// The name of a marker file, such as `_SUCCESS`. Each directory is one load, which starts when the marker is the
    /// newest file in it.
    pub completion_marker: Option<String>,
    /// The HTTP request to fetch. Cannot be combined with `files`.
    pub fetch: Option<Fetch>,
    /// When to run, as a five-field cron expression in `timezone`. A `files` pipeline with a schedule ignores events,
    /// and loads new files at each scheduled time.
    pub schedule: Option<Schedule>,
    /// The IANA time zone of `schedule` and of `{slot}`, such as `Europe/Berlin`. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Timezone>,
    /// Skips objects that were last modified before this date or timestamp.
    pub since: Option<ConfigTimestamp>,
    /// Raises the `overdue` alert when the newest loaded source is older than this duration, such as `26h`.
    pub freshness: Option<ConfigDuration>,
    /// The name of a capture, such as `partner`. `freshness` then applies to each of its values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freshness_by: Option<String>,
    /// The values of `freshness_by` for which no more sources are expected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freshness_except: Vec<String>,
    /// How long to retain loaded HTTP responses and reports of invalid rows, such as `30d`. By default they are never
    /// deleted.
    pub retention: Option<ConfigDuration>,

    /// The destination table. A `{name}` is replaced by that capture of `files`, `members` or `sheet`, and `{sheet}` by
    /// the name of a sheet. If it is omitted, the pipeline only fetches or extracts.
    pub table: Option<TableTemplate>,
    /// The maximum number of tables that the placeholders of `table` may select. Defaults to 500.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tables: Option<usize>,
    /// Replaces captured values before they select a table, such as `{ ORDERS = "Orders" }`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub table_aliases: BTreeMap<String, String>,
    /// Globs for the existing tables that the placeholders of `table` may select although the pipeline did not create
    /// them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adopt_tables: Vec<Pattern>,
    /// The database of the destination table. Defaults to `snowflake.database`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snowflake_database: Option<Identifier>,
    /// The schema of the destination table. Defaults to `snowflake.schema`.
    pub snowflake_schema: Option<Identifier>,
    /// The write mode, which determines how new rows are combined with existing rows.
    pub mode: Mode,
    /// In `merge` and `scd2` mode, the primary key columns. In `replace` mode, the columns that identify the partition
    /// that a source replaces.
    pub key: Vec<String>,
    /// The column, or the list of columns, that orders rows with the same key. The row with the highest values is the
    /// newest, and the source's modification time breaks ties.
    pub order_by: Option<OneOrMany<String>>,
    /// In `merge` and `scd2` mode, identifies the rows that delete their key, as in `{ column = "op", equals = "D" }`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_when: Option<DeleteCondition>,
    /// In `merge` and `scd2` mode, declares that each source has every key, so that an absent key is deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub snapshot: bool,
    /// In `merge` mode, retains the row of a deleted key, with `_deleted` set to true.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub soft_delete: bool,
    /// In `append` mode, what to do when a loaded file is overwritten with different content.
    pub on_overwrite: OnOverwrite,
    /// In `append` mode, skips a file whose content and captures equal those of a file that is loaded under another
    /// name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deduplicate: bool,
    /// In `replace` mode or with `snapshot`, allows a source with no rows to delete the rows that it replaces.
    pub allow_empty: bool,
    /// The schema evolution policy, which determines whether a load may add and widen columns.
    pub schema: SchemaPolicy,
    /// The maximum number of invalid rows in one load. They are written to the table `<table>_rejects`.
    pub max_rejected: u64,
    /// DML statements to run once per load, inside its transaction, before its rows are inserted. `{table}`,
    /// `{load_id}`, `{source}` and the captures in `files` are substituted.
    pub before_sql: Option<Hook>,
    /// DML statements to run once per load, inside its transaction, after its rows are inserted. It accepts the same
    /// placeholders as `before_sql`.
    pub after_sql: Option<Hook>,
    /// How rows are delivered to Snowflake.
    pub delivery: Delivery,
    /// With Snowpipe, uses cloud event notifications (auto-ingest) to trigger the pipe, instead of the REST API.
    pub auto_ingest: bool,

    /// Per-column options: a type, or a table with `type`, `from`, `hash` and other keys.
    pub columns: BTreeMap<String, ColumnConfig>,
    /// The columns to load. By default, all columns are loaded.
    pub select: Vec<String>,
    /// The fields to omit, as names or dotted paths. Their values reach no table, rejected row or message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// The number of levels of nested objects whose fields become columns, such as `customer_name`. By default an object
    /// is one JSON column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flatten: Option<usize>,
    /// Maps the name of a child table to the dotted path of an array. Each element becomes a row of that table, with its
    /// parent's key and its `_index`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub child_tables: BTreeMap<TableTemplate, String>,

    /// The file format. By default it is detected from the content and the file extension, except for
    /// `fixed_width`.
    pub format: Option<Format>,
    /// The character encoding of files that are not UTF-8 and have no byte-order mark (BOM), such as `windows-1252`.
    pub encoding: Option<Encoding>,
    /// The dotted path to the records in JSON or XML. Scalar fields of the enclosing objects are repeated in each row.
    pub records: Option<String>,
    /// Unpivots the object at `records` into rows. List one column name for each level of keys, then one for the value.
    pub entries: Vec<String>,
    /// Loads each JSON document unchanged into the single column `data`.
    pub raw: bool,
    /// The worksheet to load, if several sheets of a workbook contain data. With `*`, `?`, `[0-9]` or a `{name}`
    /// capture, it is a pattern that selects every visible sheet that matches.
    pub sheet: Option<String>,
    /// The CSV field delimiter, which can be any string. By default, a comma, semicolon, tab or pipe is detected.
    pub delimiter: Option<CsvString>,
    /// Skips CSV lines that start with this comment prefix, such as `#`.
    pub comment: Option<CsvString>,
    /// The CSV quote character. Defaults to `"`. An empty string disables quoting.
    pub quote: Option<CsvChar>,
    /// The CSV escape character, usually `\`, which makes the next character literal. By default there is none.
    pub escape: Option<CsvChar>,
    /// Whether to trim spaces around unquoted CSV fields. By default they are trimmed only if the header has spaces
    /// after its delimiters.
    pub trim: Option<bool>,
    /// `false` if the file has no header row, or a list of column names to use. `true` treats the first row as the
    /// header even if it resembles data.
    pub header: Option<Header>,
    /// The number of lines to skip before the header. By default, title lines are detected.
    pub skip_rows: Option<usize>,
    /// The number of trailing rows to skip, such as totals. `0` treats every row as data. By default, a footer is
    /// skipped if it matches the column sums or the row count, and the file is refused if a row only resembles a
    /// footer.
    pub skip_footer: Option<usize>,
    /// A regular expression that the last line of a delimited or fixed-width file must match. The groups named
    /// `row_count`, `line_count` and `sum_COLUMN` are verified against the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trailer: Option<Trailer>,
    /// Accepts rows with the wrong number of fields. Missing fields are null, and extra fields get additional columns.
    pub ragged_rows: bool,
    /// Strings to load as null, such as `["N/A"]`. By default, only an empty field is null.
    pub null_values: Vec<String>,
    /// Selects the decimal separator: `true` parses `1.234,5`, and `false` parses `1,234.5`. By default it must be
    /// inferable from the file's values or from the table's earlier loads.
    pub decimal_comma: Option<bool>,
    /// The `strftime` format of dates, such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    /// The `strftime` format of timestamps, such as `%d/%m/%Y %H:%M`.
    pub timestamp_format: Option<String>,

    /// A glob that selects the members of an archive. A glob without `/` matches file names in any directory.
    pub members: Option<Pattern>,
    /// The secret that contains the password of encrypted archives.
    pub password: Option<SecretName>,
    /// The keys with which OpenPGP files are decrypted and verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pgp: Option<Pgp>,
    /// The code page of member names in legacy zip files, such as `gbk`. Defaults to UTF-8, with CP437 as the fallback.
    pub member_encoding: Option<Encoding>,
    /// The directory or bucket URL to which `zip-extract` writes archive members.
    pub extract_to: Option<Location>,
}
