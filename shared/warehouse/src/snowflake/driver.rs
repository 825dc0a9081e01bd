//! The [`Warehouse`] implementation for Snowflake.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use snowchute_config::{self as config, Location};
use snowchute_core::{Deadline, Project};
use tokio::sync::OnceCell;

use super::client::Client;
use super::definition;
use super::dialect::DIALECT;
use super::internal_stage::InternalStage;
use super::pipes::Snowpipe;
use super::render::render_request;
use super::session::Session;
use super::sql_api::SqlApi;
use super::syntax::quote_literal;
use super::transport::{ContextField, Transport};
use crate::catalog::{CatalogColumn, TableDefinition};
use crate::dialect::{Dialect, Namespace};
use crate::error::{Result, WarehouseError};
use crate::pipe_api::PipeApi;
use crate::query_result::ResultPage;
use crate::quote::Ident;
use crate::statement::Statement;
use crate::warehouse::Warehouse;

pub struct Snowflake {
    sql_api: Arc<SqlApi>,
    /// `sql_api`, unless the credential requires a session.
    transport: Arc<dyn Transport>,
    /// `None` if Snowflake reads the work bucket.
    internal_stage: Option<InternalStage>,
    snowpipe: Snowpipe,
    namespace: Namespace,
    identity: String,
    is_policy_exempt: bool,
    verified_parameters: OnceCell<()>,
}

impl Snowflake {
    /// Sends no request. Fails if `config` has no authentication method.
    pub fn new(config: &config::Snowflake, project: &Arc<Project>) -> snowchute_core::Result<Self> {
        let client = Arc::new(Client::new(config, project)?);
        let sql_api = Arc::new(SqlApi::new(client.clone(), config.clone()));
        let session = Arc::new(Session::new(client.clone(), config.clone(), project.snowflake_login.clone()));
        let transport: Arc<dyn Transport> = match project.snowflake_login.requires_session() {
            true => session.clone(),
            false => sql_api.clone(),
        };
        let internal_stage = match project.work_bucket.get_location() {
            work @ Location::Directory(directory) if config.uses_internal_stage(work) => {
                Some(InternalStage::new(config, project, directory, client.clone(), session, transport.clone()))
            }
            _ => None,
        };
        let stage = if internal_stage.is_some() { &config.internal_stage } else { &config.stage };
        Ok(Self {
            sql_api,
            transport,
            internal_stage,
            snowpipe: Snowpipe::new(client, project.clock.clone()),
            namespace: Namespace {
                database: config.database.as_str().to_owned(),
                internal_schema: config.ledger_schema.as_str().to_owned(),
                stage: stage.as_str().to_owned(),
            },
            identity: format!("snowflake/{}/{}", config.account.to_lowercase(), config.database),
            is_policy_exempt: config.policy_exempt,
            verified_parameters: OnceCell::new(),
        })
    }

    /// Returns the Snowpipe API, which every Snowflake account has.
    pub fn get_snowpipe(&self) -> &dyn PipeApi {
        &self.snowpipe
    }

    /// Verifies that the user can open a session that has only the fields in `context`.
    pub async fn verify_context(&self, context: &[ContextField], tag: &str) -> Result<()> {
        // Only a multi-statement request requires a warehouse.
        let statement_count = 1 + usize::from(context.contains(&ContextField::Warehouse));
        self.transport.run_statements(context, &vec!["SELECT 1".to_owned(); statement_count], tag).await
    }

    /// Returns the value of the parameter `name` in the session, or an empty string if it has none.
    pub async fn fetch_session_parameter(&self, name: &str) -> Result<String> {
        self.fetch_parameter(name, "").await
    }

    /// Returns the value of the parameter `name` in the account, or an empty string if it has none.
    pub async fn fetch_account_parameter(&self, name: &str) -> Result<String> {
        self.fetch_parameter(name, " IN ACCOUNT").await
    }

    async fn fetch_parameter(&self, name: &str, scope: &str) -> Result<String> {
        let sql = format!("SHOW PARAMETERS LIKE {}{scope}", quote_literal(name));
        let rows = self.transport.query_named_columns(&ContextField::ALL, &sql, "settings", ["value"]).await?;
        Ok(rows.into_iter().flatten().next().unwrap_or_default())
    }
}

#[async_trait]
impl Warehouse for Snowflake {
    fn get_dialect(&self) -> &'static dyn Dialect {
        DIALECT
    }

    fn get_namespace(&self) -> &Namespace {
        &self.namespace
    }

    fn get_identity(&self) -> String {
        self.identity.clone()
    }

    async fn execute_plan(&self, plan: &[Statement], tag: &str) -> Result<()> {
        match &self.internal_stage {
            Some(stage) => stage.execute_plan(&self.namespace, plan, tag).await,
            None => {
                self.transport.run_statements(&ContextField::ALL, &render_request(&self.namespace, plan), tag).await
            }
        }
    }

    fn stream_query<'a>(&'a self, sql: &'a str, tag: &'a str) -> BoxStream<'a, Result<ResultPage>> {
        self.transport.stream_query(&ContextField::ALL, sql, tag)
    }

    async fn describe_table(&self, table: &Ident, tag: &str) -> Result<Option<Vec<CatalogColumn>>> {
        let parse_column = |[name, full_type, is_nullable, default, primary, unique, comment]: [String; 7]| {
            let (type_name, collation) = full_type.split_at(full_type.find(" COLLATE ").unwrap_or(full_type.len()));
            CatalogColumn {
                name,
                type_name: type_name.to_owned(),
                is_ltz: type_name.starts_with("TIMESTAMP_LTZ"),
                requires_value: is_nullable == "N" && default.is_empty(),
                is_not_null: is_nullable == "N",
                has_key_constraint: primary == "Y" || unique == "Y",
                default,
                comment,
                collation: collation.to_owned(),
            }
        };
        let fields = ["name", "type", "null?", "default", "primary key", "unique key", "comment"];
        match self
            .transport
            .query_named_columns(&ContextField::ALL, &format!("DESCRIBE TABLE {table}"), tag, fields)
            .await
        {
            Ok(columns) => Ok(Some(columns.into_iter().map(parse_column).collect())),
            Err(WarehouseError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn fetch_table_definition(&self, table: &Ident, tag: &str) -> Result<TableDefinition> {
        definition::fetch_table_definition(self, table, tag).await
    }

    fn is_policy_exempt(&self) -> bool {
        self.is_policy_exempt
    }

    async fn prepare_schemas(&self, table: &Ident) -> Result<()> {
        match &self.internal_stage {
            Some(stage) => stage.prepare_schemas(table).await,
            None => Ok(()),
        }
    }

    async fn verify_session_parameters(&self) -> Result<()> {
        let verify = async || match self.fetch_session_parameter("AUTOCOMMIT").await?.eq_ignore_ascii_case("false") {
            true => Err(self.sql_api.build_autocommit_error()),
            false => Ok(()),
        };
        self.verified_parameters.get_or_try_init(verify).await.copied()
    }

    fn extend_deadline(&self, deadline: &Deadline) {
        self.sql_api.extend_deadline(deadline);
    }

    fn get_pipe_api(&self) -> Option<&dyn PipeApi> {
        Some(self.get_snowpipe())
    }
}
