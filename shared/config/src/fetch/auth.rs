//! The authentication options of a fetch.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request_value::ScalarString;
use crate::scalars::SecretName;

/// Credentials, which are sent only to the host of `fetch.url`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// The secret that contains a bearer token, which is sent as `Authorization: Bearer`.
    pub bearer: Option<SecretName>,
    /// HTTP Basic authentication.
    pub basic: Option<BasicAuth>,
    /// Obtains a bearer token from an OAuth2 token endpoint.
    pub oauth2: Option<OAuth2>,
    /// Secrets to send as headers, such as an API key, keyed by header name.
    pub headers: BTreeMap<String, SecretName>,
    /// Secrets to send as query parameters, keyed by parameter name.
    pub query: BTreeMap<String, SecretName>,
    /// Secrets to substitute for `{name}` placeholders in the URL, the headers or the body.
    pub placeholders: BTreeMap<String, SecretName>,
    /// The user, credentials and host key for an `sftp://` URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<SshAuth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SshAuth {
    /// The user name, or the secret that contains it.
    pub user: StringOrSecret,
    /// The secret that contains the private key, in OpenSSH, PEM or PuTTY format.
    pub private_key: Option<SecretName>,
    /// The secret that contains the passphrase of an encrypted `private_key`.
    pub passphrase: Option<SecretName>,
    /// The secret that contains the password. Set both this and `private_key` if the server requires both.
    pub password: Option<SecretName>,
    /// The required `SHA256:` fingerprint of any one host key of the server, or a list of accepted fingerprints.
    pub host_key: Option<HostKeys>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a fingerprint such as `SHA256:...`, or a list of them")]
pub enum HostKeys {
    One(String),
    List(Vec<String>),
}

impl SshAuth {
    pub fn get_fingerprints(&self) -> &[String] {
        match &self.host_key {
            Some(HostKeys::One(fingerprint)) => std::slice::from_ref(fingerprint),
            Some(HostKeys::List(fingerprints)) => fingerprints,
            None => &[],
        }
    }

    pub fn iter_secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.user.as_secret().into_iter().chain(&self.private_key).chain(&self.passphrase).chain(&self.password)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    /// The user name, or the secret that contains it.
    pub user: StringOrSecret,
    /// The secret that contains the password. By default the password is empty.
    pub password: Option<SecretName>,
}

/// Uses the client credentials grant, or the refresh token grant if `refresh_token` is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    /// The URL of the token endpoint.
    pub token_url: String,
    /// The client ID, or the secret that contains it.
    pub client_id: StringOrSecret,
    /// The secret that contains the client secret.
    pub client_secret: Option<SecretName>,
    /// The secret that contains the refresh token. If the server rotates the token, the secret is updated.
    pub refresh_token: Option<SecretName>,
    /// How the client ID and client secret are sent.
    #[serde(default)]
    pub client_auth: ClientAuth,
    /// Additional parameters of the token request, such as `scope` or `audience`.
    #[serde(default)]
    pub params: BTreeMap<String, ScalarString>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    /// Sends them in the form-encoded request body.
    #[default]
    Body,
    /// Sends them in an `Authorization: Basic` header.
    Basic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a string, or `{ secret = \"NAME\" }`")]
pub enum StringOrSecret {
    Text(String),
    Secret(SecretName),
}

impl StringOrSecret {
    pub(crate) fn as_secret(&self) -> Option<&SecretName> {
        match self {
            Self::Text(_) => None,
            Self::Secret(name) => Some(name),
        }
    }
}

impl Auth {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns every secret that these options reference.
    pub fn iter_secrets(&self) -> impl Iterator<Item = &SecretName> {
        let Self { bearer, basic, oauth2, headers, query, placeholders, ssh } = self;
        let basic = basic.iter().flat_map(|basic| [basic.user.as_secret(), basic.password.as_ref()]);
        let oauth2 = oauth2.iter().flat_map(|oauth2| [oauth2.client_id.as_secret(), oauth2.client_secret.as_ref()]);
        let scalar_secrets = basic.chain(oauth2).chain([bearer.as_ref(), self.get_rotated_secret()]).flatten();
        let scalar_secrets = scalar_secrets.chain(ssh.iter().flat_map(SshAuth::iter_secrets));
        scalar_secrets.chain([headers, query, placeholders].into_iter().flat_map(BTreeMap::values))
    }

    /// Returns the secret that a fetch may overwrite, which is the OAuth2 refresh token.
    pub fn get_rotated_secret(&self) -> Option<&SecretName> {
        self.oauth2.as_ref()?.refresh_token.as_ref()
    }
}
