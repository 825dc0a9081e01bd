//! `snowchute deployment` prints the cloud resources that a config requires. `infra/modules/deployment/variables.tf`
//! defines the type of the output.

mod cost;
mod cron;
mod error;
mod functions;
mod sweep_interval;
mod utc_schedule;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use snowchute_config::Identifier;
use snowchute_core::{Cloud, Config, Result};
use snowchute_warehouse::snowflake::DIALECT;

use crate::command_status::CommandStatus;
use crate::deploy::CloudArgs;
use crate::global_args::GlobalArgs;
use error::build_config_error;
use functions::BucketPrefix;

/// Print the Terraform input for deploying the config, as JSON
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cloud: CloudArgs,
}

pub fn run_command(global_args: &GlobalArgs, args: Args) -> Result<CommandStatus> {
    let cloud = args.cloud.resolve_cloud(global_args)?;
    print_line!("{:#}", build_spec(&global_args.read_config()?, global_args.get_env(), cloud)?);
    Ok(CommandStatus::Success)
}

pub fn build_spec(config: &Config, env: Option<&str>, cloud: Cloud) -> Result<Value> {
    Ok(json!({
        "cloud": cloud,
        "env": env,
        "azure_account": config.storage.azure_account.as_ref().filter(|_| cloud == Cloud::Azure),
        "work": BucketPrefix::from_location("storage.work", &config.storage.work, cloud)?,
        "functions": functions::list_required_functions(config, cloud)?,
        "sweep_interval_minutes": sweep_interval::compute_max_minutes(&config.sweep.get_schedule())?,
        "snowflake": describe_snowflake_objects(config, cloud)?,
        "has_alert_webhook": config.alerts.webhook_url.is_some(),
        "cost_notes": cost::list_cost_notes(config),
    }))
}

/// Returns the names of the Snowflake objects that Terraform creates, or null if no pipeline has a table.
fn describe_snowflake_objects(config: &Config, cloud: Cloud) -> Result<Value> {
    if config.pipelines.values().all(|pipeline| !pipeline.has_table()) {
        return Ok(Value::Null);
    }
    let build_warehouse_error =
        || build_config_error("snowflake", "a function cannot use the embedded warehouse, so add this table");
    let snowflake = config.snowflake.as_ref().ok_or_else(build_warehouse_error)?;
    let other_auth_methods = [
        ("snowflake.connection", snowflake.connection.is_some()),
        ("snowflake.private_key", snowflake.private_key.is_some()),
        ("snowflake.token", snowflake.token.is_some()),
        ("snowflake.workload_identity", snowflake.workload_identity.is_some_and(|provider| provider != cloud)),
    ];
    if let Some((config_key, _)) = other_auth_methods.iter().find(|(_, is_set)| *is_set) {
        let reason = "remove this key: functions use workload identity; for the CLI, set SNOWCHUTE_SNOWFLAKE_TOKEN";
        return Err(build_config_error(config_key, reason));
    }
    let build_missing_key_error =
        |key| build_config_error(&format!("snowflake.{key}"), format!("set the {key} that the deployment creates"));
    let fold_case = |name: &Identifier| DIALECT.fold_identifier_case(name.as_str());
    let user = snowflake.user.as_ref().ok_or_else(|| build_missing_key_error("user"))?;
    let other_databases = config.list_other_databases().into_iter();
    let other_databases =
        other_databases.map(|(name, schemas)| (fold_case(name), Vec::from_iter(schemas.into_iter().map(fold_case))));
    Ok(json!({
        "account": snowflake.account,
        "database": fold_case(&snowflake.database),
        "schemas": config.list_schemas().into_iter().map(fold_case).collect::<Vec<_>>(),
        "other_databases": BTreeMap::from_iter(other_databases),
        "ledger_schema": fold_case(&snowflake.ledger_schema),
        "stage": fold_case(&snowflake.stage),
        "warehouse": fold_case(&snowflake.warehouse),
        "role": fold_case(snowflake.role.as_ref().ok_or_else(|| build_missing_key_error("role"))?),
        "user": fold_case(&user.parse().map_err(|reason| build_config_error("snowflake.user", reason))?),
        "auto_ingest": config.pipelines.values().any(|pipeline| pipeline.auto_ingest && pipeline.has_table()),
        "notification_integration": snowflake.notification_integration.as_ref().map(fold_case),
    }))
}
