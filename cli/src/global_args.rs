//! The global flags `--config`, `--env` and `--connection`, which select the project and its warehouse.

use std::path::PathBuf;
use std::sync::Arc;

use snowchute_config::FILE_NAME;
use snowchute_core::{Config, Error, Project, Result};

use crate::connection::{apply_connection, apply_default_namespace};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// Path to the config file [default: ./snowchute.toml]
    #[arg(long, global = true, value_name = "FILE", env = "SNOWCHUTE_CONFIG")]
    config: Option<PathBuf>,
    /// Apply the overrides in the config's [env.NAME] table
    #[arg(long, global = true, value_name = "NAME", env = "SNOWCHUTE_ENV")]
    env: Option<String>,
    /// Use this connection in Snowflake's connections.toml; without NAME, use the default connection
    #[arg(long, global = true, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    pub connection: Option<String>,
}

impl GlobalArgs {
    pub fn get_config_path(&self) -> PathBuf {
        snowchute_host::resolve_config_path(self.config.as_deref())
    }

    pub fn read_config(&self) -> Result<Config> {
        if self.has_no_config() {
            return Err(Error::Config(format!(
                "there is no {FILE_NAME} in the current directory; `snowchute init` creates one"
            )));
        }
        Ok(Config::read_file(&self.get_config_path(), self.get_env())?)
    }

    pub fn get_env(&self) -> Option<&str> {
        self.env.as_deref().filter(|env| !env.is_empty())
    }

    /// Opens the project. It must be called in the async runtime, because a connection may need a query.
    pub fn open_project(&self) -> Result<Arc<Project>> {
        self.open_config(self.read_config()?)
    }

    /// Opens the project for a command that does not require a config file. Without one, the project root is the
    /// current directory.
    pub fn open_project_or_default(&self) -> Result<Arc<Project>> {
        self.open_config(self.read_config_or_default()?)
    }

    /// Opens the project as `open_project_or_default` does, but its connection need not have a database.
    pub fn open_project_without_tables(&self) -> Result<Arc<Project>> {
        let mut config = self.read_config_or_default()?;
        let login = apply_connection(&mut config, self.connection.as_deref())?;
        snowchute_host::open_project_with_login(config, login)
    }

    fn open_config(&self, mut config: Config) -> Result<Arc<Project>> {
        let login = apply_connection(&mut config, self.connection.as_deref())?;
        apply_default_namespace(&mut config, &login)?;
        snowchute_host::open_project_with_login(config, login)
    }

    fn read_config_or_default(&self) -> Result<Config> {
        if !self.has_no_config() || self.env.is_some() {
            return self.read_config();
        }
        let directory = std::env::current_dir()
            .map_err(|error| Error::from_source("cannot determine the current directory", error))?;
        Ok(Config::from_root(directory))
    }

    fn has_no_config(&self) -> bool {
        self.config.is_none() && !self.get_config_path().exists()
    }
}
