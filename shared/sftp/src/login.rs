//! Authenticates the user with a private key, a password, or both.

use std::sync::Arc;

use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg, decode_secret_key};
use snowchute_config::{SecretName, SshAuth, StringOrSecret};
use snowchute_core::{Error, Result, Secret, Secrets};

use crate::error::{SftpError, SftpResult};
use crate::host_key::HostKeyVerifier;

/// A server that keeps prompting wants more than a password.
const MAX_PROMPT_ROUNDS: usize = 3;

type Connection = Handle<HostKeyVerifier>;

pub struct Credentials {
    user: String,
    private_key: Option<Arc<PrivateKey>>,
    password: Option<Secret>,
}

impl Credentials {
    pub async fn read_credentials(auth: &SshAuth, secrets: &dyn Secrets) -> Result<Self> {
        let user = match &auth.user {
            StringOrSecret::Text(user) => user.clone(),
            StringOrSecret::Secret(name) => secrets.get_secret(&name.secret).await?.expose_secret().to_owned(),
        };
        let passphrase = read_optional_secret(secrets, auth.passphrase.as_ref()).await?;
        let encoded_key = read_optional_secret(secrets, auth.private_key.as_ref()).await?;
        let private_key = encoded_key.map(|key| decode_private_key(&key, passphrase.as_ref())).transpose()?;
        Ok(Self { user, private_key, password: read_optional_secret(secrets, auth.password.as_ref()).await? })
    }

    /// Tries each credential once, because a server may lock an account after a few failures.
    pub async fn authenticate_user(&self, connection: &mut Connection) -> SftpResult<()> {
        let mut result = match &self.private_key {
            Some(key) => {
                let is_rsa = key.algorithm().is_rsa();
                let hash = if is_rsa { connection.best_supported_rsa_hash().await?.flatten() } else { None };
                connection.authenticate_publickey(&self.user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?
            }
            None => connection.authenticate_none(&self.user).await?,
        };
        if let (AuthResult::Failure { remaining_methods, .. }, Some(password)) = (&result, &self.password) {
            if remaining_methods.contains(&MethodKind::Password) {
                result = connection.authenticate_password(&self.user, password.expose_secret()).await?;
            } else if self.answer_prompts(connection, password).await? {
                result = AuthResult::Success;
            }
        }
        match result {
            AuthResult::Success => Ok(()),
            // The library reports a dropped connection as a failure with no remaining methods.
            AuthResult::Failure { .. } if connection.is_closed() => Err(russh::Error::Disconnect.into()),
            AuthResult::Failure { remaining_methods, .. } => Err(SftpError::new_fatal(format!(
                "the server rejected the credentials in `fetch.auth.ssh`; it accepts these authentication methods: {}",
                remaining_methods.iter().map(String::from).collect::<Vec<_>>().join(", ")
            ))),
        }
    }

    /// Sends `password` by keyboard-interactive authentication, and returns whether the server accepted it.
    async fn answer_prompts(&self, connection: &mut Connection, password: &Secret) -> SftpResult<bool> {
        let mut response = connection.authenticate_keyboard_interactive_start(&self.user, None).await?;
        for _ in 0..MAX_PROMPT_ROUNDS {
            let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = response else { break };
            let answers = vec![password.expose_secret().to_owned(); prompts.len()];
            response = connection.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(matches!(response, KeyboardInteractiveAuthResponse::Success))
    }
}

async fn read_optional_secret(secrets: &dyn Secrets, name: Option<&SecretName>) -> Result<Option<Secret>> {
    match name {
        Some(name) => secrets.get_secret(&name.secret).await.map(Some),
        None => Ok(None),
    }
}

fn decode_private_key(key: &Secret, passphrase: Option<&Secret>) -> Result<Arc<PrivateKey>> {
    let result = decode_secret_key(key.expose_secret().trim(), passphrase.map(Secret::expose_secret));
    result.map(Arc::new).map_err(|error| {
        let hint = match passphrase {
            Some(_) => "Check that `fetch.auth.ssh.passphrase` is its passphrase",
            None => {
                "It must be in OpenSSH, PEM or PuTTY format, and an encrypted key needs `fetch.auth.ssh.passphrase`"
            }
        };
        Error::from_source("cannot decode `fetch.auth.ssh.private_key`", error).with_hint(hint)
    })
}
