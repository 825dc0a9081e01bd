//! Creates the schemas and the stage that a first load needs, or explains which privileges the role lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use snowchute_config as config;
use tokio::sync::OnceCell;

use super::grants::{RequiredGrants, STAGE_OPTIONS, SchemaName, format_name};
use crate::error::{ErrorDetail, Result, WarehouseError};
use crate::quote::Ident;
use crate::snowflake::fixes::join_sentences;
use crate::snowflake::syntax::{fold_identifier_case, quote_path};
use crate::snowflake::transport::{ContextField, Transport};

/// The configured database and schema may not exist yet, and these statements need no warehouse.
pub const SETUP_CONTEXT: &[ContextField] = &[ContextField::Role];
pub const SETUP_TAG: &str = "setup";
const PRIVILEGE_ERROR_PHRASES: [&str; 3] = ["access control error", "insufficient privileges", "has no privileges"];

pub struct Provisioner {
    transport: Arc<dyn Transport>,
    /// The catalog names of the stage's database, its schema and itself.
    stage: [String; 3],
    warehouse: Option<String>,
    /// The configured role, or else the user's default role once it has been queried.
    role: OnceCell<String>,
    /// The schemas in which this process creates tables. Each cell is set once its schema is known to exist.
    schemas: Mutex<BTreeMap<SchemaName, Arc<OnceCell<()>>>>,
}

impl Provisioner {
    pub fn new(transport: Arc<dyn Transport>, config: &config::Snowflake) -> Self {
        let fold_case = |name: &config::Identifier| fold_identifier_case(name.as_str());
        Self {
            transport,
            stage: [&config.database, &config.ledger_schema, &config.internal_stage].map(fold_case),
            warehouse: Some(&config.warehouse).filter(|name| !name.is_unset()).map(fold_case),
            role: OnceCell::new_with(config.role.as_ref().map(fold_case)),
            schemas: Mutex::new(BTreeMap::from([(
                [&config.database, &config.ledger_schema].map(fold_case),
                Arc::default(),
            )])),
        }
    }

    pub fn quote_stage(&self) -> Ident {
        quote_path(self.stage.each_ref().map(String::as_str))
    }

    /// Creates the missing schemas of a table in `schema` and of its ledger, which is also in `database`.
    pub async fn prepare_table_schemas(&self, database: &str, schema: &str) -> Result<()> {
        let [stage_database, ledger_schema, _] = &self.stage;
        // `create_stage` handles the ledger schema of the stage's database.
        let names = [Some(schema), (database != stage_database).then_some(ledger_schema.as_str())];
        let schemas = Vec::from_iter(names.into_iter().flatten().map(|name| [database, name].map(str::to_owned)));
        // All are recorded first, so that an error lists the grants for each.
        for schema in &schemas {
            self.schemas.lock().entry(schema.clone()).or_default();
        }
        for schema in schemas {
            self.prepare_schema(schema).await?;
        }
        Ok(())
    }

    /// Creates `schema` if it is missing. It sends no request after the first success.
    async fn prepare_schema(&self, schema: SchemaName) -> Result<()> {
        let is_prepared = self.schemas.lock().entry(schema.clone()).or_default().clone();
        is_prepared.get_or_try_init(|| self.create_missing_schema(&schema)).await.copied()
    }

    /// Creates `schema` unless the role can see it. `IF NOT EXISTS` alone would require the privilege to create it.
    async fn create_missing_schema(&self, schema: &SchemaName) -> Result<()> {
        let [database, name] = schema;
        let sql = format!("SHOW TERSE SCHEMAS IN DATABASE {}", Ident::from_exact(database));
        let result = self.transport.query_named_columns(SETUP_CONTEXT, &sql, SETUP_TAG, ["name"]).await;
        let visible_schemas = self.explain_failure(&format!("use the database {database}"), result).await?;
        if visible_schemas.iter().any(|[visible_name]| visible_name == name) {
            return Ok(());
        }
        let sql = format!("CREATE SCHEMA IF NOT EXISTS {}", quote_path([database.as_str(), name]));
        self.run_ddl(&format!("create the schema {}", format_name(schema)), sql).await
    }

    /// Creates the stage, and the ledger schema if it is missing.
    pub async fn create_stage(&self) -> Result<()> {
        let [database, schema, _] = self.stage.clone();
        self.prepare_schema([database, schema]).await?;
        let sql = format!("CREATE STAGE IF NOT EXISTS {} {STAGE_OPTIONS}", self.quote_stage());
        self.run_ddl(&format!("create the stage {}", format_name(&self.stage)), sql).await
    }

    /// Appends the grants to the error of an operation on the stage, if the stage is missing or access is denied.
    pub async fn explain_stage_error(&self, error: WarehouseError) -> WarehouseError {
        match matches!(error, WarehouseError::NotFound(_)) || is_privilege_error(&error) {
            true => WarehouseError::Unavailable(self.append_grants(&error.to_string()).await),
            false => error,
        }
    }

    /// Appends the grants to `error`, if it reports a missing privilege.
    pub async fn explain_privilege_error(&self, error: WarehouseError) -> WarehouseError {
        match is_privilege_error(&error) {
            true => WarehouseError::Statement(self.append_grants(&error.to_string()).await),
            false => error,
        }
    }

    async fn run_ddl(&self, operation: &str, sql: String) -> Result<()> {
        self.explain_failure(operation, self.transport.run_statements(SETUP_CONTEXT, &[sql], SETUP_TAG).await).await
    }

    async fn explain_failure<T>(&self, operation: &str, result: Result<T>) -> Result<T> {
        match result {
            Err(WarehouseError::NotFound(detail) | WarehouseError::Statement(detail)) => {
                Err(WarehouseError::Unavailable(self.append_grants(&format!("cannot {operation}: {detail}")).await))
            }
            result => result,
        }
    }

    async fn append_grants(&self, message: &str) -> ErrorDetail {
        let role = self.role.get_or_try_init(|| self.fetch_current_role()).await.map_or("<role>", String::as_str);
        let schemas = Vec::from_iter(self.schemas.lock().keys().cloned());
        let grants =
            RequiredGrants { role, warehouse: self.warehouse.as_deref(), schemas: &schemas, stage: &self.stage };
        join_sentences(message, &grants.format_fix()).into()
    }

    async fn fetch_current_role(&self) -> Result<String> {
        let sql = "SELECT CURRENT_ROLE() AS role_name";
        let rows = self.transport.query_named_columns(SETUP_CONTEXT, sql, SETUP_TAG, ["role_name"]).await?;
        Ok(rows.into_iter().flatten().next().unwrap_or_default())
    }
}

fn is_privilege_error(error: &WarehouseError) -> bool {
    let message = error.to_string().to_ascii_lowercase();
    matches!(error, WarehouseError::Statement(_))
        && PRIVILEGE_ERROR_PHRASES.iter().any(|phrase| message.contains(phrase))
}
