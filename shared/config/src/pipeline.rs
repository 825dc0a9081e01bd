//! A validated pipeline, and the values that are derived from its options.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use snowchute_model::column_names::{self, normalize_name};
use snowchute_model::{ArchiveOptions, ColumnType, Pattern, ReadOptions, ValueOptions};

use crate::child_options::select_table_options;
use crate::columns::ColumnOptions;
use crate::fetch::{Fetch, Incremental};
use crate::hooks::Hook;
use crate::location::Location;
use crate::pgp::Pgp;
use crate::policies::{Delivery, SchemaPolicy};
use crate::raw_pipeline::RawPipeline;
use crate::reader_options::{build_read_options, build_value_options};
use crate::routing::Routing;
use crate::scalars::{ConfigDuration, ConfigTimestamp, Identifier, SecretName};
use crate::schedule::Schedule;
use crate::sftp_source::SftpSource;
use crate::source::SourceConfig;
use crate::table_template::TableTemplate;
use crate::timezone::Timezone;
use crate::transforms::build_transform_options;
use crate::write_mode::WriteMode;

/// One validated `[pipelines.NAME]` table. A field without a comment is the config key of that name, which
/// `docs/config.md` describes.
#[derive(Clone)]
pub struct Pipeline {
    /// The `NAME` of the table, or the name of the command that defined the pipeline.
    pub name: String,
    /// The validated form of `files` or `fetch`, and of the keys that depend on them.
    pub source: SourceConfig,
    pub schedule: Option<Schedule>,
    pub timezone: Option<Timezone>,
    pub since: Option<ConfigTimestamp>,
    pub freshness: Option<ConfigDuration>,
    pub freshness_by: Option<String>,
    pub freshness_except: Vec<String>,
    pub retention: Option<ConfigDuration>,
    /// It is `None` if `table` has placeholders, until [`Self::bind_route`] replaces them. See [`Self::has_table`].
    pub table: Option<Identifier>,
    /// The validated form of a `table` with placeholders, and of the keys that depend on it.
    pub routing: Option<Routing>,
    pub snowflake_database: Option<Identifier>,
    pub snowflake_schema: Option<Identifier>,
    /// The validated form of `mode`, and of the keys that depend on it.
    pub write_mode: WriteMode,
    pub deduplicate: bool,
    pub schema: SchemaPolicy,
    pub max_rejected: u64,
    pub before_sql: Option<Hook>,
    pub after_sql: Option<Hook>,
    pub delivery: Delivery,
    pub auto_ingest: bool,
    pub columns: BTreeMap<String, ColumnOptions>,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    pub flatten: usize,
    /// `columns`, `select` and `exclude` have no entries for the fields of these tables.
    pub child_tables: Vec<ChildTable>,
    /// The keys that control how bytes are parsed into rows.
    pub reader: ReadOptions,
    /// The keys that control how strings are parsed into values.
    pub values: ValueOptions,
    pub password: Option<SecretName>,
    /// The options as they were written. Assigning to another field does not change them.
    pub(crate) raw: Arc<RawPipeline>,
}

/// One entry of `child_tables`.
#[derive(Clone)]
pub struct ChildTable {
    pub template: TableTemplate,
    pub path: String,
    /// The child's name, and the options that apply to its rows. It has no source.
    pub pipeline: Pipeline,
}

impl ChildTable {
    /// Returns the table's name. It has placeholders until the parent's pipeline is bound to a route.
    pub fn get_name(&self) -> &str {
        self.pipeline.table.as_ref().map_or(self.template.as_str(), |table| table.as_str())
    }
}

impl Pipeline {
    /// Converts `raw` without validating it.
    pub(crate) fn from_raw(name: String, raw: RawPipeline) -> Self {
        let build_child = |(template, path): (&TableTemplate, &String)| ChildTable {
            template: template.clone(),
            path: path.clone(),
            pipeline: Self::from_raw(name.clone(), select_table_options(&raw, Some(template))),
        };
        let RawPipeline { columns, select, exclude, .. } = select_table_options(&raw, None);
        Self {
            child_tables: raw.child_tables.iter().map(build_child).collect(),
            name,
            source: SourceConfig::from_raw(&raw),
            schedule: raw.schedule.clone().map(|cron| cron.with_timezone(raw.timezone.unwrap_or(Timezone::UTC))),
            timezone: raw.timezone,
            since: raw.since,
            freshness: raw.freshness,
            freshness_by: raw.freshness_by.clone(),
            freshness_except: raw.freshness_except.clone(),
            retention: raw.retention,
            table: raw.table.as_ref().and_then(TableTemplate::to_identifier),
            routing: Routing::from_raw(&raw),
            snowflake_database: raw.snowflake_database.clone(),
            snowflake_schema: raw.snowflake_schema.clone(),
            write_mode: WriteMode::from_raw(&raw),
            deduplicate: raw.deduplicate,
            schema: raw.schema,
            max_rejected: raw.max_rejected,
            before_sql: raw.before_sql.clone(),
            after_sql: raw.after_sql.clone(),
            delivery: raw.delivery,
            auto_ingest: raw.auto_ingest,
            columns: columns.into_iter().map(|(name, column)| (name, column.to_options())).collect(),
            select,
            exclude,
            flatten: raw.flatten.unwrap_or(0),
            reader: build_read_options(&raw),
            values: build_value_options(&raw),
            password: raw.password.clone(),
            raw: Arc::new(raw),
        }
    }

    /// Returns the options as JSON, without the pipeline's name. The refusal fingerprint hashes this string, so any
    /// change to its format retries every refused source.
    pub fn serialize_options(&self) -> String {
        serde_json::to_string(&*self.raw).unwrap_or_default()
    }

    /// Returns the options in the form that [`Self::from_options`] accepts. Hooks are omitted, because their parsed
    /// form does not serialize to config syntax.
    pub fn export_options(&self) -> Result<toml::Table, toml::ser::Error> {
        toml::Table::try_from(RawPipeline { before_sql: None, after_sql: None, ..(*self.raw).clone() })
    }

    /// Returns the value of `files`.
    pub fn get_glob(&self) -> Option<&Pattern> {
        self.source.as_files()?.glob.as_ref()
    }

    /// Returns the server and glob of a `fetch` with an `sftp://` URL.
    pub fn get_sftp(&self) -> Option<&SftpSource> {
        self.source.as_files()?.sftp.as_ref()
    }

    /// Returns the value of `fetch`, if it is an HTTP request.
    pub fn get_fetch(&self) -> Option<&Fetch> {
        self.source.as_fetch().map(|source| &source.request)
    }

    /// Returns the value of `extract_to`.
    pub fn get_extract_location(&self) -> Option<&Location> {
        self.source.as_files()?.extract_to.as_ref()
    }

    /// Returns `extract_to` as written in the config, or an empty string. Extraction receipts are keyed by this string.
    pub fn format_extract_location(&self) -> String {
        self.get_extract_location().map(ToString::to_string).unwrap_or_default()
    }

    /// Returns `false` if the sources are arguments of `snowchute load`.
    pub fn has_sources(&self) -> bool {
        match &self.source {
            SourceConfig::Files(files) => files.glob.is_some(),
            SourceConfig::Fetch(_) => true,
        }
    }

    /// Returns whether the pipeline sets `files`.
    pub fn reads_landing(&self) -> bool {
        self.raw.files.is_some()
    }

    /// Returns whether the pipeline ignores object events, and loads files only on its `schedule`.
    pub fn is_schedule_only(&self) -> bool {
        self.raw.files.is_some() && self.schedule.is_some()
    }

    pub fn is_enabled(&self) -> bool {
        self.raw.enabled != Some(false)
    }

    pub fn iter_child_names(&self) -> impl Iterator<Item = &str> {
        self.child_tables.iter().map(ChildTable::get_name)
    }

    pub fn has_hooks(&self) -> bool {
        self.before_sql.is_some() || self.after_sql.is_some()
    }

    /// Returns the normalized column names of `key`.
    pub fn get_key_columns(&self) -> Vec<String> {
        self.write_mode.get_key().to_vec()
    }

    /// Returns the normalized column names of `key` in alphabetical order.
    pub fn get_sorted_key(&self) -> Vec<String> {
        let mut key = self.get_key_columns();
        key.sort();
        key
    }

    /// Returns whether the source's path determines the value of `column`, which is a normalized name.
    pub fn is_path_column(&self, column: &str) -> bool {
        column == column_names::SOURCE || self.source.get_captured_columns().iter().any(|name| name == column)
    }

    /// Returns whether the key is determined by the source's path, so that even an empty source identifies the rows
    /// that it replaces.
    pub fn is_key_from_path(&self) -> bool {
        self.write_mode.get_key().iter().all(|column| self.is_path_column(column))
    }

    /// Returns whether `key` is not empty and all of its columns are captured from directory names.
    pub fn is_key_from_directory(&self) -> bool {
        let (Some(files), key) = (self.source.as_files(), self.write_mode.get_key()) else { return false };
        !key.is_empty() && key.iter().all(|column| files.directory_captures.contains(column))
    }

    /// Returns whether `key` includes the source's modification time, in which case identical content at another time
    /// has different keys.
    pub fn has_source_time_in_key(&self) -> bool {
        let time_columns = self.columns.iter().filter(|(_, options)| options.is_source_time());
        let mut time_columns =
            time_columns.map(|(name, _)| normalize_name(name)).chain([column_names::SOURCE_TIME.into()]);
        time_columns.any(|name| self.write_mode.get_key().contains(&name))
    }

    /// Returns the type that `columns` declares for the normalized name `column`.
    pub fn get_declared_type(&self, column: &str) -> Option<ColumnType> {
        self.find_column_options(column)?.column_type
    }

    pub fn allows_cast(&self, column: &str) -> bool {
        self.find_column_options(column).is_some_and(|options| options.allow_cast)
    }

    /// Sets the type of the column with the normalized name `column`, and keeps its other options.
    pub fn declare_type(&mut self, column: &str, column_type: ColumnType) {
        let options = self.find_column_options(column).cloned().unwrap_or_default();
        self.columns.retain(|name, _| normalize_name(name) != column);
        self.columns.insert(column.to_owned(), ColumnOptions { column_type: Some(column_type), ..options });
    }

    /// Returns the name of the column that stores `incremental.field`, or the object that contains that field.
    pub fn get_cursor_column(&self, incremental: &Incremental) -> String {
        let path = &incremental.field;
        let field = path.match_indices('.').nth(self.flatten).map_or(path.as_str(), |(end, _)| &path[..end]);
        let find_column = |path: &str| self.columns.iter().find(|(_, options)| options.get_from() == [path]);
        let renamed = find_column(path).or_else(|| find_column(field));
        normalize_name(if self.reader.raw { "data" } else { renamed.map_or(field, |(name, _)| name) })
    }

    /// Returns the secrets that the column transforms need.
    pub fn iter_transform_secrets(&self) -> impl Iterator<Item = &SecretName> {
        let child_columns = self.child_tables.iter().flat_map(|child| child.pipeline.columns.values());
        self.columns.values().chain(child_columns).filter_map(|options| options.hash.as_ref())
    }

    /// Returns whether `exclude` or a column transform keeps the values of some field out of every output.
    pub fn has_protected_fields(&self) -> bool {
        !build_transform_options(self.flatten, &self.exclude, &self.columns, false).protected_fields.is_empty()
            || self.child_tables.iter().any(|child| child.pipeline.has_protected_fields())
    }

    /// Returns whether `pgp` has a key or passphrase to decrypt with.
    pub fn is_encrypted(&self) -> bool {
        self.raw.pgp.as_ref().is_some_and(|pgp| pgp.private_key.is_some() || pgp.passphrase.is_some())
    }

    /// Iterates over the secrets that open the pipeline's files: `password`, and those of `pgp`.
    pub fn iter_archive_secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.password.iter().chain(self.raw.pgp.iter().flat_map(Pgp::iter_secrets))
    }

    /// `secret_values` has the value of each of [`Self::iter_archive_secrets`], by name.
    pub fn build_archive_options(&self, secret_values: Option<BTreeMap<String, String>>) -> ArchiveOptions {
        let secret_values = &secret_values.unwrap_or_default();
        ArchiveOptions {
            password: self.password.as_ref().and_then(|name| secret_values.get(&name.secret)).cloned(),
            pgp: self.raw.pgp.as_ref().map(|pgp| pgp.build_keys(secret_values)).unwrap_or_default(),
            ..self.reader.archive.clone()
        }
    }

    fn find_column_options(&self, column: &str) -> Option<&ColumnOptions> {
        self.columns.iter().find(|(name, _)| normalize_name(name) == column).map(|(_, options)| options)
    }
}

/// The pipeline of a command that sets no option: it appends the files that it is given.
impl Default for Pipeline {
    fn default() -> Self {
        Self::from_raw(String::new(), RawPipeline::default())
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.name).field("raw", &self.raw).finish_non_exhaustive()
    }
}
