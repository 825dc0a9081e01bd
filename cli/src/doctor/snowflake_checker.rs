//! The connection on which the Snowflake checks run, and the text of the grants that they suggest.

use snowchute_config::{self as config, Identifier};
use snowchute_warehouse::snowflake::{DIALECT, Snowflake};
use snowchute_warehouse::{Datum, Ident, Result, Statement, Warehouse};

use super::context::CheckContext;

/// The tag of the doctor's requests in Snowflake's query history.
pub const QUERY_TAG: &str = "doctor";

pub struct SnowflakeChecker<'a> {
    pub context: &'a CheckContext<'a>,
    pub config: &'a config::Snowflake,
    pub snowflake: Snowflake,
}

impl<'a> SnowflakeChecker<'a> {
    pub fn new(context: &'a CheckContext<'a>, config: &'a config::Snowflake) -> snowchute_core::Result<Self> {
        Ok(Self { context, config, snowflake: Snowflake::new(config, context.project)? })
    }

    pub async fn execute_plan(&self, plan: &[Statement]) -> Result<()> {
        self.snowflake.execute_plan(plan, QUERY_TAG).await
    }

    /// Runs `statements` as one request.
    pub async fn execute_statements(&self, statements: impl IntoIterator<Item = String>) -> Result<()> {
        self.execute_plan(&statements.into_iter().map(Statement::Sql).collect::<Vec<_>>()).await
    }

    pub async fn query_rows(&self, sql: &str) -> Result<Vec<Vec<Datum>>> {
        self.snowflake.query_rows(sql, QUERY_TAG).await
    }

    /// Drops the object `name`, whose SQL keyword is `kind`, and reports a failure to do so.
    pub async fn drop_object(&self, kind: &'static str, name: &Ident) {
        self.context.report_cleanup(name, self.execute_statements([format!("DROP {kind} IF EXISTS {name}")]).await);
    }

    pub fn qualify_name(&self, schema: &str, name: &str) -> Ident {
        DIALECT.qualify_name(self.snowflake.get_namespace(), schema, name)
    }

    pub fn format_grant(&self, privileges: &str, object: &str) -> String {
        format!("GRANT {privileges} ON {object} TO ROLE {}", self.format_role())
    }

    /// Returns a placeholder if the config has no `role`.
    pub fn format_role(&self) -> String {
        self.config.role.as_ref().map_or("<role>".to_owned(), format_name)
    }

    /// Returns a placeholder if the config has no `user`.
    pub fn get_user(&self) -> &str {
        self.config.user.as_deref().unwrap_or("<user>")
    }

    pub fn format_schema(&self, schema: &Identifier) -> String {
        format!("{}.{}", format_name(&self.config.database), format_name(schema))
    }
}

/// Returns `name` as a user would write it in a `GRANT`.
pub fn format_name(name: &Identifier) -> String {
    DIALECT.fold_identifier_case(name.as_str())
}

/// Returns `name` without its quotes, as a `GRANT` or Snowpipe's REST API has it.
pub fn format_unquoted(name: &Ident) -> String {
    name.as_sql().replace('"', "")
}
