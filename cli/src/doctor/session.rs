//! Checks authentication to Snowflake, and the session's context and parameters.

use snowchute_warehouse::Warehouse;
use snowchute_warehouse::snowflake::ContextField;

use super::snowflake_checker::{QUERY_TAG, SnowflakeChecker, format_name};

/// Adds one field of the session context in each step, so that a failure identifies the field. Returns whether all
/// steps passed.
pub async fn check_session(checker: &SnowflakeChecker<'_>) -> bool {
    let (config, role, user) = (checker.config, checker.format_role(), checker.get_user());
    let build_usage_step = |field, kind: &str, name: String| {
        let fix = checker.format_grant("USAGE", &format!("{} {name}", kind.to_uppercase()));
        (Some(field), format!("use the {kind} {name}"), fix)
    };
    let steps = [
        (None, format!("authenticate to {}", config.account), format_authentication_fix(checker)),
        (Some(ContextField::Role), format!("use the role {role}"), format!("GRANT ROLE {role} TO USER {user}")),
        build_usage_step(ContextField::Warehouse, "warehouse", format_warehouse(config)),
        build_usage_step(ContextField::Database, "database", format_name(&config.database)),
        build_usage_step(ContextField::Schema, "schema", checker.format_schema(&config.schema)),
    ];
    let mut fields = Vec::new();
    for (field, subject, fix) in steps {
        if field == Some(ContextField::Schema) && !check_internal_stage(checker).await {
            return false;
        }
        fields.extend(field);
        if !checker.context.report_check(subject, checker.snowflake.verify_context(&fields, QUERY_TAG).await, fix) {
            return false;
        }
    }
    true
}

/// Creates the schemas and the internal stage as a first load does. Returns `true` if the config has a work bucket.
async fn check_internal_stage(checker: &SnowflakeChecker<'_>) -> bool {
    let table = checker.qualify_name(checker.config.schema.as_str(), &checker.context.run_name);
    !checker.context.project.config.uses_internal_stage()
        || checker.context.report_check(
            "create any missing schema, and the internal stage",
            checker.snowflake.prepare_schemas(&table).await,
            "run the statements in the cause",
        )
}

/// Returns a placeholder if the user's default warehouse applies.
fn format_warehouse(config: &snowchute_config::Snowflake) -> String {
    if config.warehouse.is_unset() { "<warehouse>".to_owned() } else { format_name(&config.warehouse) }
}

fn format_authentication_fix(checker: &SnowflakeChecker) -> String {
    let user = checker.get_user();
    let fix = match (&checker.config.token, &checker.config.private_key) {
        _ if let Some(name) = &checker.config.connection => {
            format!("correct the credential of the connection `{name}`")
        }
        (Some(token), _) => format!("put a current programmatic access token in {}", token.secret),
        (_, Some(key)) => format!("ALTER USER {user} SET RSA_PUBLIC_KEY to the public key of {}", key.secret),
        _ => format!("ALTER USER {user} SET WORKLOAD_IDENTITY to this identity, or set SNOWCHUTE_SNOWFLAKE_TOKEN"),
    };
    format!("{fix}; check `account`, and the user's network policy")
}

/// Returns whether a commit would be safe. Each request sets the other parameters that it depends on.
pub async fn check_parameters(checker: &SnowflakeChecker<'_>) -> bool {
    let fix = format!("ALTER USER {} SET AUTOCOMMIT = TRUE", checker.get_user());
    checker.context.report_check("AUTOCOMMIT is true", checker.snowflake.verify_session_parameters().await, fix)
}
