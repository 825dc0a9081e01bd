//! Finds and reads Snowflake's `connections.toml` and `config.toml`.

use std::env;
use std::io;
use std::path::{Path, PathBuf};

use snowchute_core::{Error, Result};
use toml::{Table, Value};

const DEFAULT_NAME: &str = "default";
const EXAMPLE: &str = "account = \"myorg-myaccount\"\n  user = \"me\"\n  authenticator = \"oauth_authorization_code\"\n  \
                       database = \"RAW\"\n  warehouse = \"COMPUTE_WH\"";

pub struct ConnectionFiles {
    /// The file that defines the connections, or `connections.toml` if neither does.
    pub path: PathBuf,
    connections: Table,
    default_name: String,
}

impl ConnectionFiles {
    /// Reads both files. A missing file defines nothing.
    pub fn read_files() -> Result<Self> {
        let directory = find_directory();
        let (config_path, connections_path) = (directory.join("config.toml"), directory.join("connections.toml"));
        let mut config = read_table(&config_path)?.unwrap_or_default();
        // `connections.toml` replaces all connections of `config.toml`.
        let (path, connections) = match (read_table(&connections_path)?, config.remove("connections")) {
            (None, Some(Value::Table(connections))) => (config_path, connections),
            (connections, _) => (connections_path, connections.unwrap_or_default()),
        };
        let configured_name = || Some(config.get("default_connection_name")?.as_str()?.to_owned());
        let default_name = read_variable("SNOWFLAKE_DEFAULT_CONNECTION_NAME").or_else(configured_name);
        Ok(Self { path, connections, default_name: default_name.unwrap_or(DEFAULT_NAME.to_owned()) })
    }

    /// Returns the name that `requested` selects. The empty string selects the default connection, and so does
    /// `default` if no connection has that name.
    pub fn resolve_name<'a>(&'a self, requested: &'a str) -> &'a str {
        let is_default = requested.is_empty() || (requested == DEFAULT_NAME && self.get_table(requested).is_none());
        if is_default { &self.default_name } else { requested }
    }

    pub fn get_table(&self, name: &str) -> Option<&Table> {
        self.connections.get(name)?.as_table()
    }

    pub fn build_unknown_name_error(&self, name: &str) -> Error {
        let names = Vec::from_iter(self.connections.keys().filter(|name| self.get_table(name).is_some()).cloned());
        let path = self.path.display();
        Error::Config(match names.is_empty() {
            true => {
                format!("there is no connection `{name}`. Write it to {path}, with mode 0600:\n  [{name}]\n  {EXAMPLE}")
            }
            false => format!("{path} has no connection `{name}`; it has: {}", names.join(", ")),
        })
    }
}

/// Returns the value of the environment variable `name`, unless it is empty.
pub fn read_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Replaces a leading `~` with the home directory.
pub fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(relative_path), Some(home)) => home.join(relative_path),
        _ => path.into(),
    }
}

/// Returns `SNOWFLAKE_HOME` or `~/.snowflake`, unless only the platform's config directory exists.
fn find_directory() -> PathBuf {
    let home = expand_home(read_variable("SNOWFLAKE_HOME").as_deref().unwrap_or("~/.snowflake"));
    let config_root = match env::consts::OS {
        "windows" => read_variable("LOCALAPPDATA").unwrap_or("~/AppData/Local".to_owned()),
        "macos" => "~/Library/Application Support".to_owned(),
        _ => read_variable("XDG_CONFIG_HOME").unwrap_or("~/.config".to_owned()),
    };
    let platform_directory = expand_home(&config_root).join("snowflake");
    if !home.exists() && platform_directory.exists() { platform_directory } else { home }
}

/// Returns `None` if the file does not exist.
fn read_table(path: &Path) -> Result<Option<Table>> {
    let text = match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.map_err(|error| Error::Config(format!("cannot read {}: {error}", path.display())))?,
    };
    #[cfg(unix)]
    check_permissions(path)?;
    text.parse().map(Some).map_err(|error: toml::de::Error| {
        // The error's own format quotes the line, which may contain a password.
        let line_number = error.span().map_or(1, |span| text[..span.start].split('\n').count());
        Error::Config(format!("{}, line {line_number}: {}", path.display(), error.message()))
    })
}

/// Fails if other users can write `path`, and warns if they can read it, as Snowflake's Python connector does.
#[cfg(unix)]
fn check_permissions(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let mode = path.metadata().map_or(0, |metadata| metadata.permissions().mode());
    let format_message = |verb| format!("other users can {verb} {0}; run: chmod 0600 '{0}'", path.display());
    if mode & 0o022 != 0 {
        return Err(Error::Config(format_message("write")));
    }
    let is_silenced = read_variable("SF_SKIP_TOKEN_FILE_PERMISSIONS_VERIFICATION")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if mode & 0o044 != 0 && !is_silenced {
        eprint_line!("warning: {}", format_message("read"));
    }
    Ok(())
}
