//! Completes a project's config from a connection, and from the defaults of its user.

use std::sync::Arc;

use snowchute_config::Identifier;
use snowchute_core::snowflake_login::SnowflakeLogin;
use snowchute_core::{Config, Error, Result};
use snowchute_warehouse::open_warehouse;
use tokio::runtime::Handle;

use super::credentials::ConnectionCredentials;
use super::settings::ConnectionSettings;

/// Applies the connection `name`, or else the one in `config`, and returns its login. Sends no request.
pub fn apply_connection(config: &mut Config, name: Option<&str>) -> Result<Arc<SnowflakeLogin>> {
    let snowflake = config.snowflake.as_ref();
    let Some(name) = name.or_else(|| snowflake?.connection.as_deref()) else { return Ok(Arc::default()) };
    let settings = ConnectionSettings::read_connection(name)?;
    let mut target = settings.parse_target()?;
    // An OAuth token is issued for one role, which must be the one that the requests use.
    target.role = snowflake.and_then(|snowflake| snowflake.role.clone()).or(target.role);
    let source = Arc::new(ConnectionCredentials::from_settings(settings, &target)?);
    config.apply_connection(target)?;
    Ok(Arc::new(SnowflakeLogin { source: Some(source), ..SnowflakeLogin::default() }))
}

/// Fills the database and schema that neither `config` nor its connection sets. Only a missing database needs a query,
/// for which this blocks a thread of the async runtime.
pub fn apply_default_namespace(config: &mut Config, login: &Arc<SnowflakeLogin>) -> Result<()> {
    let Some(snowflake) = config.snowflake.as_ref().filter(|snowflake| snowflake.connection.is_some()) else {
        return Ok(());
    };
    let (database, schema) = match snowflake.database.is_unset() {
        true => tokio::task::block_in_place(|| Handle::current().block_on(fetch_default_namespace(config, login)))?,
        false => (snowflake.database.clone(), None),
    };
    Ok(config.apply_namespace(database, schema)?)
}

/// Returns the database and schema of the user's `DEFAULT_NAMESPACE`.
async fn fetch_default_namespace(
    config: &Config,
    login: &Arc<SnowflakeLogin>,
) -> Result<(Identifier, Option<Identifier>)> {
    let warehouse = open_warehouse(&snowchute_host::open_project_with_login(config.clone(), login.clone())?)?;
    let rows = warehouse.query_rows("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()", "setup").await?;
    let mut names =
        rows.iter().flatten().map(|name| Identifier::from_snowflake_name(&format!("\"{}\"", name.as_str())));
    let database = names.next().flatten().ok_or_else(|| {
        Error::Config(
            "neither the connection nor its user has a database. Set `database` in the connection, or \
             SNOWFLAKE_DATABASE; `snowchute query 'SHOW DATABASES'` lists them"
                .to_owned(),
        )
    })?;
    Ok((database, names.next().flatten()))
}
