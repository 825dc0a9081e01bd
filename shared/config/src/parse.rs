//! Parses TOML into a validated [`Config`] or [`Pipeline`], and reports errors with their line numbers.

use std::path::Path;

use serde::Deserialize;
use toml::de::Deserializer;

use crate::config::Config;
use crate::config_files::ConfigFiles;
use crate::connection::copy_connection_keys;
use crate::document::{find_offset, find_table, merge_tables};
use crate::error::{ConfigError, ValidationError, rewrite_serde_message};
use crate::pipeline::Pipeline;
use crate::raw_config::RawConfig;
use crate::scalars::Identifier;
use crate::snowflake::ConnectionTarget;
use crate::suggestion::format_suggestion;
use crate::validate::{validate_config, validate_pipeline};

impl Config {
    /// Reads and validates the file at `path` and the files that it includes, applying the overrides in `[env.<env>]`.
    pub fn read_file(path: &Path, env: Option<&str>) -> Result<Self, ConfigError> {
        let (files, root) = ConfigFiles::read_from_path(path)?;
        Self::parse_files(&files, &root, env)
    }

    /// Parses and validates `text`. `name` identifies it in error messages, and relative paths are resolved against the
    /// absolute directory `root`.
    pub fn parse_toml(text: &str, name: &str, root: &Path, env: Option<&str>) -> Result<Self, ConfigError> {
        Self::parse_files(&ConfigFiles::read_includes(text.to_owned(), name, root)?, root, env)
    }

    fn parse_files(files: &ConfigFiles, root: &Path, env: Option<&str>) -> Result<Self, ConfigError> {
        let document = files.parse_document()?;
        let environments = find_table(document.get_ref(), "env").cloned().unwrap_or_default();
        let iter_env_names = || environments.keys().map(|name| name.get_ref().as_ref());
        if let Some(env) = env.filter(|env| !iter_env_names().any(|name| name == *env)) {
            let suggestion = format_suggestion(env, iter_env_names());
            return Err(files.build_error(None, &format!("there is no `[env.{env}]`{suggestion}")));
        }
        let build_config = |env: Option<&str>| -> Result<Self, ConfigError> {
            let mut document = document.clone();
            if let Some(overrides) = env.and_then(|env| find_table(&environments, env)) {
                merge_tables(document.get_mut(), overrides.clone());
            }
            let raw = copy_connection_keys(document.get_mut())
                .and_then(|()| RawConfig::deserialize(Deserializer::from(document.clone())))
                .map_err(|error| files.convert_error(&error))?;
            let locate_error = |error: ValidationError| {
                files.build_error(find_offset(document.get_ref(), &error.path), &error.to_string())
            };
            let config = Self::from_raw(resolve_connections(raw).map_err(locate_error)?, root);
            validate_config(&config).map_err(locate_error)?;
            Ok(config)
        };
        let config = build_config(env)?;
        // Every environment is validated, so that an error is reported before that environment is deployed.
        iter_env_names().filter(|name| Some(*name) != env).try_for_each(|name| build_config(Some(name)).map(drop))?;
        Ok(config)
    }

    /// Selects the Snowflake account of `target`, whether or not the config has `[snowflake]`.
    pub fn apply_connection(&mut self, target: ConnectionTarget) -> Result<(), ConfigError> {
        self.snowflake.get_or_insert_default().apply_connection(target);
        self.validate_completed_config()
    }

    /// Fills `snowflake.database` and `snowflake.schema`, if they are unset. Without a `schema`, uses `PUBLIC`.
    pub fn apply_namespace(&mut self, database: Identifier, schema: Option<Identifier>) -> Result<(), ConfigError> {
        if let Some(snowflake) = &mut self.snowflake {
            snowflake.database.fill_unset(Some(database));
            snowflake.schema.fill_unset(schema.or(Some(Identifier::from_static("public"))));
        }
        self.validate_completed_config()
    }

    /// Validates the config again, because the schema determines which pipelines share a table.
    fn validate_completed_config(&self) -> Result<(), ConfigError> {
        validate_config(self).map_err(|error| ConfigError::Invalid(error.to_string()))
    }
}

impl Pipeline {
    /// Builds a pipeline that is not part of a config, such as one from command-line flags. `options` are validated
    /// against each other, and need not include a source or a table.
    pub fn from_options(name: &str, options: toml::Table) -> Result<Self, ConfigError> {
        let pipeline = Self::from_raw(name.to_owned(), options.try_into().map_err(convert_option_error)?);
        validate_pipeline(&pipeline).map_err(|error| ConfigError::Invalid(error.to_string()))?;
        Ok(pipeline)
    }

    /// Calls [`Self::from_options`] with the keys in the TOML document `text`.
    pub fn from_toml(name: &str, text: &str) -> Result<Self, ConfigError> {
        Self::from_options(name, text.parse().map_err(convert_option_error)?)
    }
}

fn convert_option_error(error: toml::de::Error) -> ConfigError {
    ConfigError::Invalid(rewrite_serde_message(error.message()))
}

/// Validates the connections, and makes the URLs of their pipelines absolute.
fn resolve_connections(mut raw: RawConfig) -> Result<RawConfig, ValidationError> {
    for (name, connection) in &raw.connections {
        // The name is part of object keys.
        let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let path = format!("connections.{name}");
        ValidationError::fail_if(!is_valid, &path, "a name can contain only letters, digits, `_` and `-`")?;
        connection.validate_options().map_err(|error| error.prefix_path(&path))?;
    }
    for (pipeline_name, pipeline) in &mut raw.pipelines {
        let Some(fetch) = &mut pipeline.fetch else { continue };
        let result = match fetch.connection.as_ref().map(|name| raw.connections.get(name).ok_or(name)) {
            Some(Ok(connection)) => connection.resolve_urls(fetch),
            Some(Err(name)) => {
                let suggestion = format_suggestion(name, raw.connections.keys());
                ValidationError::fail_if(true, "connection", format!("there is no `[connections.{name}]`{suggestion}"))
            }
            None => ValidationError::fail_if(fetch.path.is_some(), "path", "requires `connection`"),
        };
        result.map_err(|error| error.prefix_path(&format!("pipelines.{pipeline_name}.fetch")))?;
    }
    Ok(raw)
}
