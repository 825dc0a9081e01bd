//! Checks the role's privileges to create pipes and to call Snowpipe.

use snowchute_config::Delivery;
use snowchute_core::Cloud;
use snowchute_warehouse::snowflake::{
    build_copy_into, create_file_format, create_pipe, format_ingest_options, format_stage_path,
};
use snowchute_warehouse::{Ident, SqlColumn, Warehouse};

use super::snowflake_checker::{SnowflakeChecker, format_name, format_unquoted};

/// Creates pipes into `columns` of `probe_table`, and drops them again. Does nothing unless a pipeline uses Snowpipe.
pub async fn check_pipes(checker: &SnowflakeChecker<'_>, probe_table: &Ident, columns: &[SqlColumn]) {
    let (context, config) = (checker.context, &checker.context.project.config);
    let pipelines: Vec<_> =
        config.pipelines.values().filter(|pipeline| pipeline.delivery == Delivery::Snowpipe).collect();
    if pipelines.is_empty() {
        return;
    }
    let schema = checker.format_schema(&checker.config.ledger_schema);
    let format_grant = |privilege| checker.format_grant(privilege, &format!("SCHEMA {schema}"));
    let [file_format, pipe, auto_ingest_pipe] = ["", "_pipe", "_auto"].map(|suffix| {
        checker.qualify_name(checker.config.ledger_schema.as_str(), &format!("{}{suffix}", context.run_name))
    });
    let result = checker.execute_plan(&[create_file_format(&file_format)]).await;
    if !context.report_check(format!("create a file format in {schema}"), result, format_grant("CREATE FILE FORMAT")) {
        return;
    }
    let stage_path = format_stage_path(checker.snowflake.get_namespace(), &context.prefix);
    let copy = build_copy_into(probe_table, columns, None, &stage_path);
    let create_probe_pipe = async |name: &Ident, auto_ingest| {
        checker
            .execute_plan(&[create_pipe(name, &format_ingest_options(config, auto_ingest), &copy, &file_format)])
            .await
    };
    let result = create_probe_pipe(&pipe, false).await;
    if context.report_check(format!("create a pipe in {schema}"), result, format_grant("CREATE PIPE")) {
        check_rest_api(checker, &pipe).await;
        checker.drop_object("PIPE", &pipe).await;
        if pipelines.iter().any(|pipeline| pipeline.auto_ingest) {
            let result = create_probe_pipe(&auto_ingest_pipe, true).await;
            if context.report_check("create an auto-ingest pipe", result, format_auto_ingest_fix(checker)) {
                checker.drop_object("PIPE", &auto_ingest_pipe).await;
            }
        }
    }
    checker.drop_object("FILE FORMAT", &file_format).await;
}

async fn check_rest_api(checker: &SnowflakeChecker<'_>, pipe: &Ident) {
    let now = checker.context.project.clock.get_time();
    let result = checker.snowflake.get_snowpipe().fetch_history(&format_unquoted(pipe), now).await;
    // Snowpipe's REST API accepts neither a role nor an access token.
    let fix = format!(
        "ALTER USER {} SET DEFAULT_ROLE = {}, and authenticate with a key pair or a workload identity",
        checker.get_user(),
        checker.format_role()
    );
    checker.context.report_check("call Snowpipe", result, fix);
}

fn format_auto_ingest_fix(checker: &SnowflakeChecker) -> String {
    match (checker.context.project.work_bucket.get_location().get_cloud(), &checker.config.notification_integration) {
        (Some(Cloud::Aws), _) | (_, None) => {
            "the policy of `sns_topic` must let Snowflake subscribe; SYSTEM$GET_AWS_SNS_IAM_POLICY returns it"
                .to_owned()
        }
        (_, Some(integration)) => checker.format_grant("USAGE", &format!("INTEGRATION {}", format_name(integration))),
    }
}
