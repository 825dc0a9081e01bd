//! A snapshot of the process's environment variables.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use snowchute_core::{Error, Result};

/// Environment variables by name. An empty value counts as unset, because deployments and CI jobs omit one that way.
#[derive(Clone)]
pub struct Environment(Arc<HashMap<String, String>>);

impl Environment {
    pub fn from_process() -> Self {
        let pairs =
            std::env::vars_os().map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        pairs.flatten().collect()
    }

    pub fn get_variable(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Parses the variable `name`, if it is set. The error message is "`name` must be `expected`".
    pub fn parse_variable<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let parse_value = |text: &str| text.parse().map_err(|_| Error::Config(format!("{name} must be {expected}")));
        self.get_variable(name).map(parse_value).transpose()
    }

    /// Returns the URL in the variable `name`, without a trailing slash.
    pub fn get_url(&self, name: &str) -> Option<String> {
        self.get_variable(name).map(|url| url.trim_end_matches('/').to_owned())
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(name, value)| (name.clone(), value.clone()))
    }
}

impl<Text: Into<String>> FromIterator<(Text, Text)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Text, Text)>>(pairs: Pairs) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(Arc::new(pairs.filter(|(_, value): &(String, String)| !value.is_empty()).collect()))
    }
}
