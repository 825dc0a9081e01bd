//! Locates the config file, and opens its project with this process's secrets and identity.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use snowchute_config::{Config, FILE_NAME, SecretName};
use snowchute_core::snowflake_login::SnowflakeLogin;
use snowchute_core::{Clock, Project, Result};

use crate::environment::Environment;
use crate::identity::WorkloadIdentity;
use crate::secrets::{PERSONAL_TOKEN_VARIABLE, SecretResolver};

/// Returns `explicit`, else the value of `SNOWCHUTE_CONFIG`, else `snowchute.toml` in the current directory.
pub fn resolve_config_path(explicit: Option<&Path>) -> PathBuf {
    let read_variable = || std::env::var_os("SNOWCHUTE_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
    explicit.map(Path::to_owned).or_else(read_variable).unwrap_or_else(|| FILE_NAME.into())
}

/// Opens the project without sending a request. `SNOWCHUTE_SNOWFLAKE_TOKEN` overrides the Snowflake authentication in
/// `config`, so that a user can run a deployed config with their own token.
pub fn open_project(config: Config) -> Result<Arc<Project>> {
    open_project_with_login(config, Arc::default())
}

/// Opens the project as [`open_project`] does. A credential source in `login` overrides all other authentication.
pub fn open_project_with_login(mut config: Config, login: Arc<SnowflakeLogin>) -> Result<Arc<Project>> {
    let environment = Environment::from_process();
    if let Some(snowflake) = &mut config.snowflake
        && login.source.is_none()
        && environment.get_variable(PERSONAL_TOKEN_VARIABLE).is_some()
    {
        snowflake.user = None;
        snowflake.private_key = None;
        snowflake.workload_identity = None;
        snowflake.token = Some(SecretName { secret: PERSONAL_TOKEN_VARIABLE.to_owned() });
    }
    if let Some((snowflake, topic)) = config.snowflake.as_mut().zip(environment.get_variable("SNOWCHUTE_SNS_TOPIC")) {
        snowflake.sns_topic = Some(topic.to_owned());
    }
    let clock = Clock::default();
    let secrets = Arc::new(SecretResolver::new(&environment, &config.root, &clock)?);
    let identity = Arc::new(WorkloadIdentity::new(&environment, &clock));
    let mut project = Project::with_clock(config, environment.iter(), secrets, identity, clock)?;
    project.snowflake_login = login;
    Ok(Arc::new(project))
}
