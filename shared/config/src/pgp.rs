//! The `pgp` table of a pipeline. The doc comments of its fields generate the config reference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snowchute_model::PgpKeys;

use crate::error::ValidationError;
use crate::fetch::StringOrSecret;
use crate::scalars::SecretName;

/// Decrypts OpenPGP files, and verifies their signatures.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pgp {
    /// The secret that contains one or more ASCII-armored private keys.
    pub private_key: Option<SecretName>,
    /// The secret that contains the passphrase of `private_key` or, without `private_key`, of symmetrically encrypted
    /// files.
    pub passphrase: Option<SecretName>,
    /// One or more ASCII-armored public keys, or the secret that contains them. A file is refused unless one of them
    /// signed it.
    pub signer: Option<StringOrSecret>,
}

impl Pgp {
    pub fn iter_secrets(&self) -> impl Iterator<Item = &SecretName> {
        let signer = self.signer.as_ref().and_then(StringOrSecret::as_secret);
        self.private_key.iter().chain(&self.passphrase).chain(signer)
    }

    /// A secret that `secret_values` lacks is empty, so that it fails to parse instead of disabling its option.
    pub(crate) fn build_keys(&self, secret_values: &BTreeMap<String, String>) -> PgpKeys {
        let get_value = |name: &SecretName| secret_values.get(&name.secret).cloned().unwrap_or_default();
        PgpKeys {
            private_key: self.private_key.as_ref().map(get_value),
            passphrase: self.passphrase.as_ref().map(get_value),
            signer: self.signer.as_ref().map(|signer| match signer {
                StringOrSecret::Text(text) => text.clone(),
                StringOrSecret::Secret(name) => get_value(name),
            }),
        }
    }

    pub(crate) fn validate_options(&self) -> Result<(), ValidationError> {
        let is_empty = self.iter_secrets().next().is_none() && self.signer.is_none();
        ValidationError::fail_if(is_empty, "pgp", "set `private_key`, `passphrase` or `signer`")?;
        let is_public_key = |text: &str| text.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----");
        ValidationError::fail_if(
            matches!(&self.signer, Some(StringOrSecret::Text(text)) if !is_public_key(text)),
            "pgp.signer",
            "must be the public key itself, as `gpg --armor --export` prints it, or `{ secret = \"NAME\" }`",
        )
    }
}
