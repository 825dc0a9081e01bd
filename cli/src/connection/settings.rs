//! The keys of one connection, with the overrides from the environment.

use std::fmt::Display;

use snowchute_config::{Account, ConnectionTarget, Identifier, is_secure_url};
use snowchute_core::{Error, Result, Secret};
use toml::{Table, Value};

use super::files::{ConnectionFiles, expand_home, read_variable};

/// The value that Snowsight's generated connection has for a name that the user has not chosen.
const UNSELECTED: &str = "<none selected>";

/// It has no `Debug`, because it contains credentials. Keys that only other tools use are ignored.
pub struct ConnectionSettings {
    name: String,
    /// Identifies the connection and its file in messages.
    label: String,
    table: Table,
}

impl ConnectionSettings {
    /// Reads the connection that `requested_name` selects. Environment variables alone can define one.
    pub fn read_connection(requested_name: &str) -> Result<Self> {
        let files = ConnectionFiles::read_files()?;
        let name = files.resolve_name(requested_name);
        let settings = Self {
            name: name.to_owned(),
            label: format!("the connection `{name}` in {}", files.path.display()),
            table: files.get_table(name).cloned().unwrap_or_default(),
        };
        match files.get_table(name).is_some() || settings.read_override("account").is_some() {
            true => Ok(settings),
            false => Err(files.build_unknown_name_error(name)),
        }
    }

    /// Returns `SNOWFLAKE_CONNECTIONS_<NAME>_<KEY>`, else the value in the file, else `SNOWFLAKE_<KEY>`.
    pub fn get_value(&self, key: &str) -> Option<String> {
        self.find_value(&[key])
    }

    /// Returns the value of the first of `aliases` that the source with the highest precedence has.
    pub fn find_value(&self, aliases: &[&str]) -> Option<String> {
        let read_file_value = |key: &&str| match self.table.get(*key)? {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty() && text != UNSELECTED),
            other => Some(other.to_string()),
        };
        (aliases.iter().find_map(|key| self.read_override(key)))
            .or_else(|| aliases.iter().find_map(read_file_value))
            .or_else(|| aliases.iter().find_map(|key| read_variable(&format!("SNOWFLAKE_{}", key.to_uppercase()))))
    }

    pub fn get_secret(&self, key: &str) -> Option<Secret> {
        self.get_value(key).map(Secret::new)
    }

    /// Reads the file whose path is the value of one of `aliases`. Returns `None` if none is set.
    pub fn read_referenced_file(&self, aliases: &[&str]) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.find_value(aliases).map(|path| expand_home(&path)) else { return Ok(None) };
        // A user may have pasted the secret itself as the value.
        let shown_path = Some(path.display().to_string()).filter(|path| path.len() < 200 && !path.contains('\n'));
        std::fs::read(&path).map(Some).map_err(|error| {
            let shown_path = shown_path.as_deref().unwrap_or("which must be a path");
            self.build_error(format_args!("cannot read `{}`, {shown_path}: {error}", aliases[0]))
        })
    }

    pub fn build_error(&self, message: impl Display) -> Error {
        Error::Config(format!("{}: {message}", self.label))
    }

    /// Returns the account, the user and the session context.
    pub fn parse_target(&self) -> Result<ConnectionTarget> {
        let account = self.parse_account()?;
        Ok(ConnectionTarget {
            name: self.name.clone(),
            url: self.format_url(&account)?,
            account,
            user: self.get_value("user"),
            database: self.parse_name("database")?,
            schema: self.parse_name("schema")?,
            warehouse: self.parse_name("warehouse")?,
            role: self.parse_name("role")?,
        })
    }

    fn read_override(&self, key: &str) -> Option<String> {
        read_variable(&format!("SNOWFLAKE_CONNECTIONS_{}_{key}", self.name).to_uppercase())
    }

    fn parse_account(&self) -> Result<Account> {
        let hint = "the identifier in Snowsight's account details, such as `myorg-myaccount`";
        let text = self.get_value("account");
        let text = text.ok_or_else(|| self.build_error(format_args!("set `account` to {hint}")))?;
        // Snowflake's first region is not part of its locators.
        let text = match self.get_value("region").filter(|region| region != "us-west-2" && !text.contains('.')) {
            Some(region) => format!("{text}.{region}"),
            None => text,
        };
        Account::parse_account(&text)
            .ok_or_else(|| self.build_error(format_args!("`account` is `{text}`, but must be {hint}")))
    }

    fn format_url(&self, account: &Account) -> Result<String> {
        let host = self.get_value("host").unwrap_or_else(|| account.format_url());
        let (scheme, host) = host.trim_end_matches('/').split_once("://").unwrap_or(("https", &host));
        let protocol = self.get_value("protocol").unwrap_or(scheme.to_owned());
        let port = self.get_value("port").map(|port| format!(":{port}")).unwrap_or_default();
        let url = format!("{protocol}://{host}{port}");
        match is_secure_url(&url) {
            true => Ok(url),
            false => Err(self
                .build_error(format_args!("`protocol`, `host` and `port` form {url}, which is not an https:// URL"))),
        }
    }

    fn parse_name(&self, key: &str) -> Result<Option<Identifier>> {
        let parse_text = |text: String| {
            Identifier::from_snowflake_name(&text).ok_or_else(|| {
                let reason = "but must be one ASCII name, with no dot and no quoted lower-case letter";
                self.build_error(format_args!("`{key}` is `{text}`, {reason}"))
            })
        };
        self.get_value(key).map(parse_text).transpose()
    }
}
