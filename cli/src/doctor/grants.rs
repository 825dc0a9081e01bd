//! Checks the role's privileges to create and alter tables, and to read the stage.

use std::collections::HashSet;

use snowchute_config::{Pipeline, SchemaName, SchemaPolicy};
use snowchute_core::Result;
use snowchute_load::Loader;
use snowchute_model::ColumnType;
use snowchute_warehouse::snowflake::DIALECT;
use snowchute_warehouse::{
    CopyStatement, ErrorDetail, Ident, SqlColumn, Statement, TableKind, Warehouse, WarehouseError,
};

use super::context::build_pipeline;
use super::pipe_grants::check_pipes;
use super::snowflake_checker::{QUERY_TAG, SnowflakeChecker, format_name, format_unquoted};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TablePrivilege {
    Ownership,
    Select,
    Insert,
    Delete,
}

impl TablePrivilege {
    fn as_sql(self) -> &'static str {
        match self {
            Self::Ownership => "OWNERSHIP",
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Delete => "DELETE",
        }
    }
}

/// Returns whether a load into a new table could create its ledger and read its staged files. `can_stage` is whether
/// the work bucket is usable.
pub async fn check_grants(checker: &SnowflakeChecker<'_>, can_stage: bool) -> Result<bool> {
    let project = checker.context.project;
    let ledger_schema = &checker.config.ledger_schema;
    let mut schemas =
        Vec::from_iter(project.config.list_schemas().into_iter().map(|name| SchemaName { database: None, name }));
    for (database, mut names) in project.config.list_other_databases() {
        names.insert(ledger_schema);
        schemas.extend(names.into_iter().map(|name| SchemaName { database: Some(database), name }));
    }
    for schema in schemas {
        if let Some(probe_table) = create_probe_table(checker, schema).await {
            checker.drop_object("TABLE", &probe_table).await;
        }
    }
    let (loader, mut checked_tables) = (Loader::new(project.clone())?, HashSet::new());
    let mut pipeline_loaders = Vec::new();
    for tables in loader.get_pipeline_tables().iter().filter(|tables| can_stage || tables.as_router().is_none()) {
        pipeline_loaders.extend(tables.list_loaders().await?);
    }
    for pipeline_loader in &pipeline_loaders {
        let (table, privileges) =
            (&pipeline_loader.get_table().name, list_required_privileges(&pipeline_loader.pipeline));
        if checked_tables.insert((table, privileges)) {
            check_table(checker, table, privileges).await;
        }
    }
    let ledger_schema = SchemaName { database: None, name: ledger_schema };
    let Some(probe_table) = create_probe_table(checker, ledger_schema).await else { return Ok(false) };
    let can_copy = can_stage && check_stage(checker, &probe_table).await;
    if can_copy {
        check_pipes(checker, &probe_table, &build_probe_columns()).await;
    }
    checker.drop_object("TABLE", &probe_table).await;
    Ok(can_copy)
}

fn build_probe_columns() -> Vec<SqlColumn> {
    DIALECT.build_columns(&[("id", ColumnType::Integer)])
}

/// Creates and alters a table in `schema`, which the caller must drop. Returns `None` if the creation fails.
async fn create_probe_table(checker: &SnowflakeChecker<'_>, schema: SchemaName<'_>) -> Option<Ident> {
    let (context, database) = (checker.context, schema.database.unwrap_or(&checker.config.database));
    let path = [database.as_str(), schema.name.as_str(), &context.run_name];
    let table = Ident::from_parts(path.map(|name| DIALECT.quote_identifier(name)));
    let database_grant =
        schema.database.map(|name| checker.format_grant("USAGE", &format!("DATABASE {}", format_name(name))) + "; ");
    let schema = format!("{}.{}", format_name(database), format_name(schema.name));
    let create_table = DIALECT.build_create_table(TableKind::Permanent, &table, &build_probe_columns());
    let result = checker.execute_plan(&[create_table]).await;
    let mut fix =
        database_grant.unwrap_or_default() + &checker.format_grant("USAGE, CREATE TABLE", &format!("SCHEMA {schema}"));
    if let Err(WarehouseError::NotFound(_)) = result {
        fix = format!("CREATE SCHEMA IF NOT EXISTS {schema}; {fix}");
    }
    if !context.report_check(format!("create a table in {schema}"), result, fix) {
        return None;
    }
    let result = checker.execute_statements([format!("ALTER TABLE {table} ADD COLUMN added BOOLEAN")]).await;
    let fix = checker.format_grant("OWNERSHIP", &format!("FUTURE TABLES IN SCHEMA {schema}"));
    context.report_check(format!("alter a table in {schema}"), result, fix);
    Some(table)
}

/// Returns the privileges that `pipeline` needs on its table. Only the owner can add a column.
fn list_required_privileges(pipeline: &Pipeline) -> &'static [TablePrivilege] {
    use TablePrivilege::*;
    match (pipeline.schema, pipeline.write_mode.can_delete_rows()) {
        (SchemaPolicy::Evolve, _) => &[Ownership],
        (SchemaPolicy::Frozen, false) => &[Select, Insert],
        (SchemaPolicy::Frozen, true) => &[Select, Insert, Delete],
    }
}

/// Checks `table`, which another role may own, with statements that do not change it. Skips it if it does not exist.
async fn check_table(checker: &SnowflakeChecker<'_>, table: &Ident, privileges: &[TablePrivilege]) {
    let statements = privileges.iter().map(|privilege| match privilege {
        TablePrivilege::Ownership => format!("ALTER TABLE {table} DROP COLUMN IF EXISTS {}", checker.context.run_name),
        TablePrivilege::Select => format!("SELECT 1 FROM {table} WHERE FALSE"),
        TablePrivilege::Insert => format!("INSERT INTO {table} SELECT * FROM {table} WHERE FALSE"),
        TablePrivilege::Delete => format!("DELETE FROM {table} WHERE FALSE"),
    });
    let result = match checker.snowflake.describe_table(table, QUERY_TAG).await {
        Ok(None) => return,
        Ok(Some(_)) => checker.execute_statements(statements).await,
        Err(error) => Err(error),
    };
    let (name, keywords) =
        (format_unquoted(table), Vec::from_iter(privileges.iter().map(|privilege| privilege.as_sql())));
    let grant_options = if privileges == [TablePrivilege::Ownership] { " COPY CURRENT GRANTS" } else { "" };
    let fix = checker.format_grant(&keywords.join(", "), &format!("TABLE {name}")) + grant_options;
    checker.context.report_check(format!("change the table {name}"), result, fix);
}

/// Copies a newly staged file into `probe_table`. Only a stage on the work bucket can read that file.
async fn check_stage(checker: &SnowflakeChecker<'_>, probe_table: &Ident) -> bool {
    let (context, config) = (checker.context, checker.config);
    let stage_file = async { context.stage_source(&build_pipeline("")?, "stage.csv", "id\n1\n").await };
    let result = match stage_file.await {
        Ok(staged) => {
            let (table, columns, files) = (probe_table.clone(), build_probe_columns(), staged.rows.files);
            let copy = CopyStatement { table, columns, extra_column: None, files, row_count: 1 };
            checker.execute_plan(&[Statement::Copy(copy)]).await
        }
        Err(error) => Err(WarehouseError::Unavailable(ErrorDetail::from_error(error))),
    };
    let is_internal = context.project.config.uses_internal_stage();
    let stage_name = format_name(if is_internal { &config.internal_stage } else { &config.stage });
    let stage = format!("{}.{stage_name}", checker.format_schema(&config.ledger_schema));
    let location = context.project.work_bucket.get_location();
    let lacks_access = result.as_ref().is_err_and(|error| {
        matches!(error, WarehouseError::NotFound(_)) || error.to_string().contains("Insufficient privileges")
    });
    let fix = if is_internal {
        format!(
            "{}; allow HTTPS to the stage hosts in SYSTEM$ALLOWLIST()",
            checker.format_grant("READ, WRITE", &format!("STAGE {stage}"))
        )
    } else if lacks_access {
        let grant = checker.format_grant("USAGE", &format!("STAGE {stage}"));
        format!("create the stage on {location}/ if it is absent; {grant}")
    } else {
        format!("the stage's URL must be that of {location}/, and its storage integration must be able to read it")
    };
    let has_passed = context.report_check(format!("read {location} through the stage {stage}"), result, fix);
    context.delete_prefix(&context.prefix).await;
    has_passed
}
