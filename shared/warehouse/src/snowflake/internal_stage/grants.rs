//! The statements with which an administrator allows a role to load.

use std::collections::BTreeSet;

use crate::quote::join_with;
use crate::snowflake::syntax::quote_if_needed;

/// Snowflake's default encryption would require the client to encrypt each file as well.
pub const STAGE_OPTIONS: &str = "ENCRYPTION = (TYPE = 'SNOWFLAKE_SSE')";

/// The catalog names of a database and of a schema in it.
pub type SchemaName = [String; 2];

/// Each name is in the catalog's case.
pub struct RequiredGrants<'a> {
    pub role: &'a str,
    /// `None` if the user's default warehouse applies.
    pub warehouse: Option<&'a str>,
    /// The ledger schema, and the schemas of the destination tables.
    pub schemas: &'a [SchemaName],
    /// The database, schema and name of the stage.
    pub stage: &'a [String; 3],
}

impl RequiredGrants<'_> {
    /// Returns the sentences and statements to append to an error about a missing privilege or object.
    pub fn format_fix(&self) -> String {
        let role = quote_if_needed(self.role);
        let format_grant = |privileges: &str, object: String| format!("GRANT {privileges} ON {object} TO ROLE {role}");
        let mut statements = Vec::from_iter(
            self.warehouse.map(|warehouse| format_grant("USAGE", format!("WAREHOUSE {}", quote_if_needed(warehouse)))),
        );
        for database in BTreeSet::from_iter(self.schemas.iter().map(|[database, _]| quote_if_needed(database))) {
            statements.push(format!("CREATE DATABASE IF NOT EXISTS {database}"));
            statements.push(format_grant("USAGE", format!("DATABASE {database}")));
        }
        for schema in self.schemas.iter().map(|schema| format_name(schema)) {
            statements.push(format!("CREATE SCHEMA IF NOT EXISTS {schema}"));
            statements.push(format_grant("USAGE, CREATE TABLE", format!("SCHEMA {schema}")));
        }
        let stage = format_name(self.stage);
        statements.push(format!("CREATE STAGE IF NOT EXISTS {stage} {STAGE_OPTIONS}"));
        statements.push(format_grant("READ, WRITE", format!("STAGE {stage}")));
        format!(
            "Check `database`, `schema` and `role`. If they are correct, an administrator can run:\n  {};\n\
             The role must also own the table and its ledger, if they exist",
            statements.join(";\n  ")
        )
    }
}

/// Joins `parts` into a qualified name, as a user would write it.
pub fn format_name(parts: &[String]) -> String {
    join_with(".", parts.iter().map(|part| quote_if_needed(part)))
}
