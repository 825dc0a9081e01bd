//! The statements that create and refresh pipes, and the names that they use.

use snowchute_config::Config;
use snowchute_core::Cloud;

use super::copy::PARQUET_FORMAT;
use super::syntax::{fold_identifier_case, qualify_stage, quote_literal};
use crate::dialect::Namespace;
use crate::quote::Ident;
use crate::statement::Statement;

pub fn create_file_format(name: &Ident) -> Statement {
    Statement::Sql(format!("CREATE FILE FORMAT IF NOT EXISTS {name} {PARQUET_FORMAT}"))
}

/// `ingest_options` is empty or from [`format_ingest_options`], and `copy` is from
/// [`build_copy_into`](super::build_copy_into).
pub fn create_pipe(name: &Ident, ingest_options: &str, copy: &str, file_format: &Ident) -> Statement {
    let format_name = quote_literal(file_format.as_sql());
    Statement::Sql(format!(
        "CREATE PIPE IF NOT EXISTS {name}{ingest_options} AS {copy} FILE_FORMAT = (FORMAT_NAME = {format_name}) \
         ON_ERROR = SKIP_FILE"
    ))
}

/// Returns the statement that queues every unloaded file of the pipe `rest_name`, which is from [`format_rest_name`].
pub fn refresh_pipe(rest_name: &str) -> Statement {
    Statement::Sql(format!("ALTER PIPE {} REFRESH", Ident::from_parts(rest_name.split('.').map(Ident::from_exact))))
}

/// Returns the options with which a pipe receives notifications of new files, or an empty string without `auto_ingest`.
/// One config may serve several clouds, so the work bucket's cloud selects the option.
pub fn format_ingest_options(config: &Config, auto_ingest: bool) -> String {
    let Some(snowflake) = config.snowflake.as_ref().filter(|_| auto_ingest) else { return String::new() };
    let (option, value) = match config.storage.work.get_cloud() {
        Some(Cloud::Aws) => ("AWS_SNS_TOPIC", snowflake.sns_topic.clone()),
        _ => {
            ("INTEGRATION", snowflake.notification_integration.as_ref().map(|name| fold_identifier_case(name.as_str())))
        }
    };
    let channel = value.map(|value| format!(" {option} = {}", quote_literal(&value)));
    format!(" AUTO_INGEST = TRUE{}", channel.unwrap_or_default())
}

/// Returns the name by which the REST API identifies `pipe` in the internal schema.
pub fn format_rest_name(namespace: &Namespace, pipe: &str) -> String {
    fold_identifier_case(&[&namespace.database, &namespace.internal_schema, pipe].join("."))
}

/// Returns the stage path of `prefix` in the work bucket. A stage path is not quoted, so `prefix` must not contain
/// strings from a source.
pub fn format_stage_path(namespace: &Namespace, prefix: &str) -> String {
    format!("{}/{prefix}", qualify_stage(namespace))
}
