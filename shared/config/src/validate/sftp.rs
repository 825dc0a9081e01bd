//! Validates a pipeline whose `fetch.url` is an `sftp://` URL.

use serde_json::Value;

use crate::error::ValidationError;
use crate::fetch::template::{CURSOR, SLOT};
use crate::fetch::{Auth, Fetch, SshAuth};
use crate::raw_pipeline::RawPipeline;
use crate::sftp_source::SftpSource;

/// The keys of `fetch` that have an effect with SFTP.
const SUPPORTED_KEYS: [&str; 9] =
    ["url", "connection", "path", "auth", "label", "min_age", "concurrency", "retries", "timeout"];
const SHA256_BASE64_LENGTH: usize = 43;

pub fn validate_sftp(raw: &RawPipeline, fetch: &Fetch) -> Result<(), ValidationError> {
    ValidationError::fail_if(raw.files.is_some(), "fetch", "set `files` or `fetch`, not both")?;
    for (path, is_set) in [
        ("extract_to", raw.extract_to.is_some()),
        ("multipart", raw.multipart == Some(true)),
        ("completion_marker", raw.completion_marker.is_some()),
    ] {
        ValidationError::fail_if(is_set, path, "requires `files`; each file on an SFTP server is one load")?;
    }
    check_request(fetch).map_err(|error| error.prefix_path("fetch"))
}

/// Rejects the SFTP options of an HTTP request.
pub fn reject_sftp_options(fetch: &Fetch) -> Result<(), ValidationError> {
    ValidationError::fail_if(fetch.auth.ssh.is_some(), "fetch.auth.ssh", "requires an sftp:// URL")?;
    ValidationError::fail_if(fetch.min_age.is_some(), "fetch.min_age", "requires an sftp:// URL")
}

fn check_request(fetch: &Fetch) -> Result<(), ValidationError> {
    let source = SftpSource::from_fetch(fetch)?;
    let [options, defaults] = [fetch, &Fetch::default()].map(|fetch| serde_json::to_value(fetch).unwrap_or_default());
    for (key, value) in options.as_object().into_iter().flatten() {
        let is_ignored = !SUPPORTED_KEYS.contains(&key.as_str()) && value != defaults.get(key).unwrap_or(&Value::Null);
        ValidationError::fail_if(is_ignored, key, "applies only to HTTP, and `url` is an sftp:// URL")?;
    }
    let has_http_auth = !Auth { ssh: None, ..fetch.auth.clone() }.is_empty();
    ValidationError::fail_if(has_http_auth, "auth", "only `auth.ssh` applies to an sftp:// URL")?;
    ValidationError::fail_if(
        source.glob.get_capture_names().iter().any(|name| [SLOT, CURSOR].contains(&name.as_str())),
        "url",
        "SFTP has no `{slot}` or `{cursor}`, because every new file is fetched; use `*`, or a capture such as `{day}`",
    )?;
    ValidationError::fail_if(!(1..=32).contains(&fetch.concurrency), "concurrency", "must be from 1 to 32 with SFTP")?;
    ValidationError::fail_if(fetch.timeout.0.is_zero(), "timeout", "must be at least 1s")?;
    check_auth(&source.auth)
}

fn check_auth(auth: &SshAuth) -> Result<(), ValidationError> {
    let has_no_credential = auth.private_key.is_none() && auth.password.is_none();
    ValidationError::fail_if(has_no_credential, "auth.ssh", "set `private_key`, `password` or both")?;
    let has_unused_passphrase = auth.passphrase.is_some() && auth.private_key.is_none();
    ValidationError::fail_if(has_unused_passphrase, "auth.ssh.passphrase", "requires `private_key`")?;
    let is_fingerprint = |text: &String| {
        let is_base64 = |digest: &str| digest.chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c));
        text.strip_prefix("SHA256:").is_some_and(|digest| digest.len() == SHA256_BASE64_LENGTH && is_base64(digest))
    };
    let fingerprints = auth.get_fingerprints();
    ValidationError::fail_if(
        fingerprints.is_empty() || !fingerprints.iter().all(is_fingerprint),
        "auth.ssh.host_key",
        "must be the fingerprint of a host key of the server, in the form `SHA256:...` that `ssh-keygen -l` prints; \
         ask the server's operator for it",
    )
}
