//! The temporary schema in which the live checks run. Everything that it reports is redacted for a bug report.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use snowchute_config::Identifier;
use snowchute_core::attempt::AttemptOutcome;
use snowchute_core::{Error, ObjectVersion, Result};
use snowchute_load::{LoadOperation, Loader, PipelineLoader};
use snowchute_warehouse::snowflake::DIALECT;
use snowchute_warehouse::{Datum, Ident, join_with};

use crate::doctor::context::build_pipeline;
use crate::doctor::snowflake_checker::{SnowflakeChecker, format_name};

/// The options, in TOML, of the pipelines that several checks use.
pub const APPEND_OPTIONS: &str = "";
pub const MERGE_OPTIONS: &str = "mode = 'merge'\nkey = ['id']";

pub struct ScratchSchema<'a> {
    pub checker: &'a SnowflakeChecker<'a>,
    name: Identifier,
    qualified_name: Ident,
    /// The loader of each loaded table, retained to delete its ledger and receipts, which are outside the schema.
    loaders: RefCell<BTreeMap<String, PipelineLoader>>,
}

impl<'a> ScratchSchema<'a> {
    /// Creates the schema, and reports that as a check. Returns `None` if the check fails.
    pub async fn create_schema(checker: &'a SnowflakeChecker<'a>) -> Result<Option<Self>> {
        let (context, database) = (checker.context, &checker.config.database);
        let name: Identifier = context.run_name.parse().map_err(Error::Config)?;
        let qualified_name = Ident::from_parts([database, &name].map(|part| DIALECT.quote_identifier(part.as_str())));
        let result = checker.execute_statements([format!("CREATE SCHEMA {qualified_name}")]).await;
        let fix = checker.format_grant("CREATE SCHEMA", &format!("DATABASE {}", format_name(database)));
        let was_created = context.report_check("create a scratch schema", result, fix);
        Ok(was_created.then(|| Self { checker, name, qualified_name, loaders: RefCell::default() }))
    }

    /// Drops the schema, and deletes everything that the checks created outside it.
    pub async fn drop_schema(self) {
        let (checker, context) = (self.checker, self.checker.context);
        for loader in self.loaders.into_inner().values() {
            let table = loader.get_table();
            let has_observations = loader.pipeline.write_mode.retains_observations();
            let observation_tables = [&table.observations, &table.snapshots].into_iter().filter(|_| has_observations);
            let internal_tables = observation_tables.chain([&table.ledger.name]);
            for name in table.snapshot_guard.iter().map(|guard| &guard.counter).chain(internal_tables) {
                checker.drop_object("TABLE", name).await;
            }
            context.delete_prefix(&loader.receipts.get_receipts_prefix()).await;
            context.delete_prefix(&loader.receipts.get_reports_prefix()).await;
        }
        checker.drop_object("SCHEMA", &self.qualified_name).await;
        context.delete_prefix(&context.prefix).await;
    }

    pub fn report_check(&self, subject: &str, result: Result<()>) {
        let fix = "unless the error is transient, snowchute is not safe on this account: please report it";
        self.checker.context.report_check(subject, result.map_err(|error| self.redact_names(&error.to_string())), fix);
    }

    /// Reports a fact about the account that is not a failure.
    pub fn report_observation(&self, text: impl Display) {
        self.checker.context.report_observation(self.redact_names(&text.to_string()));
    }

    /// Returns the identifier of the object `name` in the scratch schema.
    pub fn qualify_name(&self, name: &str) -> Ident {
        self.checker.qualify_name(self.name.as_str(), name)
    }

    /// Creates a loader for `table` that shares no cache or commit queue, as in a new process. `options` are the
    /// pipeline's, in TOML.
    pub fn create_loader(&self, table: &str, options: &str) -> Result<PipelineLoader> {
        let mut pipeline = build_pipeline(options)?;
        pipeline.table = Some(table.parse().map_err(Error::Config)?);
        pipeline.snowflake_schema = Some(self.name.clone());
        let loader = Loader::new(self.checker.context.project.clone())?;
        self.loaders.borrow_mut().insert(table.to_owned(), loader.build_pipeline_loader(&pipeline)?);
        loader.build_pipeline_loader(&pipeline)
    }

    /// Loads `source`, which is in the work bucket, with a new loader. A refusal is an error.
    pub async fn load_source(&self, table: &str, options: &str, source: &ObjectVersion) -> Result<()> {
        let (loader, work_bucket) = (self.create_loader(table, options)?, &self.checker.context.project.work_bucket);
        match loader.load_source(work_bucket, source, LoadOperation::Load).await? {
            AttemptOutcome::Refused(reason) => Err(Error::Retryable(reason)),
            _ => Ok(()),
        }
    }

    /// Writes `text` to a source file whose name is `table` followed by `suffix`, and loads it.
    pub async fn load_text(&self, table: &str, options: &str, suffix: &str, text: &str) -> Result<()> {
        let source = self.checker.context.write_source(&format!("{table}{suffix}"), text).await?;
        self.load_source(table, options, &source).await
    }

    /// Fails unless `columns` of `table`, sorted by the first, equal `expected_rows`, whose cells are joined with `|`.
    pub async fn verify_rows(&self, table: &str, columns: &str, expected_rows: &[&str]) -> Result<()> {
        let rows =
            self.checker.query_rows(&format!("SELECT {columns} FROM {} ORDER BY 1", self.qualify_name(table))).await?;
        let actual_rows: Vec<String> = rows.iter().map(|row| join_with("|", row.iter().map(Datum::as_str))).collect();
        for index in 0..expected_rows.len().max(actual_rows.len()) {
            let (expected, actual) = (expected_rows.get(index).copied(), actual_rows.get(index).map(String::as_str));
            if expected != actual {
                return Err(Error::Retryable(format!("expected the row {expected:?}, and found {actual:?}")));
            }
        }
        Ok(())
    }

    /// Replaces each word that names the account, its objects or the work bucket.
    fn redact_names(&self, text: &str) -> String {
        let (config, work_bucket) = (self.checker.config, &self.checker.context.project.work_bucket);
        let objects = [&config.database, &config.warehouse].into_iter().chain(&config.role).map(Identifier::as_str);
        let account = config.account.split('.').next().unwrap_or_default();
        let names: Vec<&str> =
            objects.chain(config.user.as_deref()).chain([account]).filter(|name| !name.is_empty()).collect();
        let mut text = text.replace(&work_bucket.get_location().to_string(), "<work bucket>");
        if let Some(url) = &config.url {
            text = text.replace(url, "<url>");
        }
        let is_separator = |character: char| !character.is_alphanumeric() && !matches!(character, '_' | '-');
        let redact_word = |segment: &str| {
            let word = segment.trim_end_matches(is_separator);
            // The account's host name has a hyphen for each underscore.
            let is_name = names.iter().any(|name| name.replace('_', "-").eq_ignore_ascii_case(&word.replace('_', "-")));
            format!("{}{}", if is_name { "<name>" } else { word }, &segment[word.len()..])
        };
        text.split_inclusive(is_separator).map(redact_word).collect()
    }
}
