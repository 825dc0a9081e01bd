//! The files on an SFTP server, as `fetch.url` selects them.

use chrono::TimeDelta;
use snowchute_model::Pattern;
use url::{Host, Url};

use crate::error::ValidationError;
use crate::fetch::{Fetch, SshAuth};
use crate::hash::hash_parts;

const SCHEME_PREFIX: &str = "sftp://";
const DEFAULT_PORT: u16 = 22;
const DEFAULT_MIN_AGE: TimeDelta = TimeDelta::seconds(10);

/// A server, and a glob of its files. A file's source name is its path without the leading `/` or `/~/`, after
/// `fetch.label` if that is set. The name omits the server, so that files do not load again when the server moves.
#[derive(Clone, Debug)]
pub struct SftpSource {
    pub host: String,
    pub port: u16,
    pub auth: SshAuth,
    /// Matches source names.
    pub glob: Pattern,
    /// Identifies the account's directory tree, and names its mirror in the work bucket.
    pub mirror_id: String,
    pub min_age: TimeDelta,
    pub request: Fetch,
    /// The remote directory to which paths are relative: `/`, or `./` for the home directory.
    base_directory: &'static str,
    /// `fetch.label` and a slash, or an empty string.
    name_prefix: String,
}

pub fn is_sftp_url(url: &str) -> bool {
    url.get(..SCHEME_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME_PREFIX))
}

impl SftpSource {
    /// Error paths are relative to the `fetch` table. No message includes the URL's authority, which may have a password.
    pub(crate) fn from_fetch(fetch: &Fetch) -> Result<Self, ValidationError> {
        let build_error = |path: &str, message: &str| ValidationError { path: path.into(), message: message.into() };
        let build_url_error = || build_error("url", "must be a URL such as sftp://example.com/outbox/*.csv");
        // `Url` would parse a `?` in the glob as the start of a query, so it receives only the authority.
        let remainder = fetch.url.get(SCHEME_PREFIX.len()..).filter(|_| is_sftp_url(&fetch.url));
        let (authority, path) = remainder.and_then(|text| text.split_once('/')).ok_or_else(build_url_error)?;
        ValidationError::fail_if(authority.contains('@'), "url", "a user and password must be set in `auth.ssh`")?;
        let url = Url::parse(&format!("{SCHEME_PREFIX}{authority}")).map_err(|_| build_url_error())?;
        let host = match url.host_str().map(Host::parse) {
            Some(Ok(Host::Ipv6(address))) => address.to_string(),
            Some(Ok(host)) if !authority.contains(['{', '*', '?', '#']) => host.to_string(),
            _ => return Err(build_url_error()),
        };
        let port = url.port().unwrap_or(DEFAULT_PORT);

        let path = percent_encoding::percent_decode_str(path.trim_start_matches('/')).decode_utf8_lossy();
        let (base_directory, path) = path.strip_prefix("~/").map_or(("/", &*path), |path| ("./", path));
        let names_directory = path.is_empty() || path.ends_with('/');
        ValidationError::fail_if(names_directory, "url", "must end with a file name or a glob, such as `*.csv`")?;
        let label = fetch.label.as_deref();
        let is_label_char = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let is_invalid = label.is_some_and(|label| label.is_empty() || !label.chars().all(is_label_char));
        ValidationError::fail_if(is_invalid, "label", "may contain only letters, digits, `_` and `-` with SFTP")?;
        let name_prefix = label.map(|label| format!("{label}/")).unwrap_or_default();
        let glob = format!("{name_prefix}{path}").parse().map_err(|message: String| build_error("url", &message))?;

        let auth = fetch.auth.ssh.clone().ok_or_else(|| build_error("auth.ssh", "is required for an sftp:// URL"))?;
        let user = serde_json::to_string(&auth.user).unwrap_or_default();
        let hash = hash_parts(&[&host, &port.to_string(), &user, base_directory, &name_prefix]);
        Ok(Self {
            mirror_id: format!("{}-{}", host.replace(':', "-"), &hash[..16]),
            min_age: fetch.min_age.map_or(DEFAULT_MIN_AGE, |min_age| min_age.0),
            request: fetch.clone(),
            host,
            port,
            auth,
            glob,
            base_directory,
            name_prefix,
        })
    }

    /// Returns the path on the server of the file or directory whose source name is `name`.
    pub fn to_remote_path(&self, name: &str) -> String {
        format!("{}{}", self.base_directory, name.strip_prefix(&self.name_prefix).unwrap_or(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_source(url: &str, options: &str) -> Result<SftpSource, ValidationError> {
        let auth = "auth.ssh = { user = 'acme', password.secret = 'P' }";
        SftpSource::from_fetch(&toml::from_str(&format!("url = '{url}'\n{auth}\n{options}")).unwrap())
    }

    #[test]
    fn maps_source_names_to_remote_paths() {
        for (url, options, name, expected_path) in [
            ("sftp://bank.test/outbox/a?.txt", "", "outbox/a1.txt", "/outbox/a1.txt"),
            ("SFTP://bank.test:2222//out%20box/*", "", "out box/a", "/out box/a"),
            ("sftp://[::1]/~/{day}/*.txt", "", "1/a.txt", "./1/a.txt"),
            ("sftp://bank.test/*.txt", "label = 'eu'", "eu/a.txt", "/a.txt"),
        ] {
            let source = parse_source(url, options).unwrap();
            assert!(source.glob.matches_path(name), "{url}");
            assert_eq!(source.to_remote_path(name), expected_path);
        }
    }

    #[test]
    fn shares_mirror_only_within_one_account() {
        let compute_id = |url| parse_source(url, "").unwrap().mirror_id;
        assert_eq!(compute_id("sftp://bank.test/a/*"), compute_id("sftp://BANK.test:22/b/*.csv"));
        for url in ["sftp://bank.test:23/a/*", "sftp://other.test/a/*", "sftp://bank.test/~/a/*"] {
            assert_ne!(compute_id(url), compute_id("sftp://bank.test/a/*"), "{url}");
        }
    }

    #[test]
    fn rejects_malformed_urls_without_quoting_passwords() {
        for url in
            ["sftp://h", "sftp://h/", "sftp://h/a/", "sftp:///a", "sftp://{h}/a", "sftp://h/../a", "sftp://u:pw@h/a"]
        {
            assert!(!parse_source(url, "").unwrap_err().to_string().contains("pw"), "{url}");
        }
    }
}
