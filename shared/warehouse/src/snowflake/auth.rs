//! Converts the credential of the config, or of a connection, to a bearer token or to the fields of a login.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use chrono::{DateTime, TimeDelta, Utc};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Map, Value};
use snowchute_config as config;
use snowchute_core::snowflake_login::{Credential, CredentialSource};
use snowchute_core::{Cloud, Error, Project, Result, Secret, TokenCache};

/// Snowflake accepts a JWT for at most one hour.
const JWT_TTL: TimeDelta = TimeDelta::minutes(50);
const JWT_CACHE_TTL: TimeDelta = TimeDelta::minutes(30);

enum AuthMethod {
    KeyPair { secret_name: String },
    Token { secret_name: String },
    Workload(Cloud),
    Connection(Arc<dyn CredentialSource>),
}

pub struct Authenticator {
    method: AuthMethod,
    /// The subject of a key pair's JWT.
    subject: String,
    project: Arc<Project>,
    jwt_cache: TokenCache<Secret>,
}

impl Authenticator {
    pub fn new(config: &config::Snowflake, project: &Arc<Project>) -> Result<Self> {
        let cloud = config.workload_identity.or(project.config.storage.work.get_cloud());
        let method = match (&config.connection, &config.token, &config.private_key, cloud) {
            (Some(_), ..) => AuthMethod::Connection(project.snowflake_login.source.clone().ok_or_else(|| {
                Error::Config("snowflake.connection: only the CLI reads connections.toml; set `account`".to_owned())
            })?),
            (_, Some(token), ..) => AuthMethod::Token { secret_name: token.secret.clone() },
            (_, _, Some(key), _) => AuthMethod::KeyPair { secret_name: key.secret.clone() },
            (.., Some(cloud)) => AuthMethod::Workload(cloud),
            _ => {
                let message = "snowflake: set `private_key`, `token` or `workload_identity`, or pass `--connection`";
                return Err(Error::Config(message.to_owned()));
            }
        };
        let user = config.user.as_deref().unwrap_or_default().to_uppercase();
        let subject = format!("{}.{user}", config.format_account_name());
        Ok(Self { method, subject, project: project.clone(), jwt_cache: TokenCache::new(project.clock.clone()) })
    }

    /// Returns the bearer token and its type. `bypass_cache` re-reads the secret, which may have been rotated.
    pub async fn get_token(&self, bypass_cache: bool) -> Result<(Secret, &'static str)> {
        let format_workload_token = |provider: &str, token: Secret| {
            (Secret::new(format!("WIF.{provider}.{}", token.expose_secret())), "WORKLOAD_IDENTITY_FEDERATION")
        };
        Ok(match self.get_credential(bypass_cache).await? {
            Credential::PrivateKey(pem) => (self.get_jwt(&pem, bypass_cache).await?, "KEYPAIR_JWT"),
            Credential::AccessToken(token) => (token, "PROGRAMMATIC_ACCESS_TOKEN"),
            Credential::OAuthToken(token) => (token, "OAUTH"),
            Credential::Workload(cloud) => {
                format_workload_token(get_provider_name(cloud), self.project.identity.get_snowflake_token(cloud).await?)
            }
            Credential::OidcToken(token) => format_workload_token("OIDC", token),
            Credential::Password { .. } | Credential::Assertion { .. } => {
                return Err(Error::Config("Snowpipe's API requires a key pair or a workload identity".to_owned()));
            }
        })
    }

    /// Returns the fields of a login request that authenticate the user.
    pub async fn build_login_fields(&self) -> Result<Map<String, Value>> {
        let (authenticator, fields) = match self.get_credential(false).await? {
            Credential::PrivateKey(pem) => ("SNOWFLAKE_JWT", vec![("TOKEN", self.get_jwt(&pem, false).await?)]),
            Credential::AccessToken(token) => ("PROGRAMMATIC_ACCESS_TOKEN", vec![("TOKEN", token)]),
            Credential::OAuthToken(token) => ("OAUTH", vec![("TOKEN", token)]),
            Credential::Workload(cloud) => {
                let token = self.project.identity.get_snowflake_token(cloud).await?;
                ("WORKLOAD_IDENTITY", vec![("TOKEN", token), ("PROVIDER", Secret::new(get_provider_name(cloud)))])
            }
            Credential::OidcToken(token) => {
                ("WORKLOAD_IDENTITY", vec![("TOKEN", token), ("PROVIDER", Secret::new("OIDC"))])
            }
            Credential::Password { password, passcode: None } => ("SNOWFLAKE", vec![("PASSWORD", password)]),
            Credential::Password { password, passcode: Some(passcode) } => {
                let method = ("EXT_AUTHN_DUO_METHOD", Secret::new("passcode"));
                ("SNOWFLAKE", vec![("PASSWORD", password), ("PASSCODE", passcode), method])
            }
            Credential::Assertion { token, proof_key } => {
                ("EXTERNALBROWSER", vec![("TOKEN", token), ("PROOF_KEY", proof_key)])
            }
        };
        // Snowflake's drivers send no authenticator with a password.
        let authenticator = (authenticator != "SNOWFLAKE").then_some(("AUTHENTICATOR", Secret::new(authenticator)));
        let fields = fields.into_iter().chain(authenticator);
        Ok(fields.map(|(name, value)| (name.to_owned(), value.expose_secret().into())).collect())
    }

    async fn get_credential(&self, bypass_cache: bool) -> Result<Credential> {
        Ok(match &self.method {
            AuthMethod::KeyPair { secret_name } => {
                Credential::PrivateKey(self.read_secret(secret_name, bypass_cache).await?)
            }
            AuthMethod::Token { secret_name } => {
                Credential::AccessToken(self.read_secret(secret_name, bypass_cache).await?)
            }
            AuthMethod::Workload(cloud) => Credential::Workload(*cloud),
            AuthMethod::Connection(source) => source.get_credential(bypass_cache).await?,
        })
    }

    async fn get_jwt(&self, pem: &Secret, bypass_cache: bool) -> Result<Secret> {
        if bypass_cache {
            self.jwt_cache.invalidate_value().await;
        }
        let now = self.project.clock.get_time();
        let create_jwt = async {
            let jwt = sign_jwt(pem, &self.subject, now).ok_or_else(|| self.build_invalid_key_error())?;
            Ok((jwt, now + JWT_CACHE_TTL))
        };
        self.jwt_cache.get_or_fetch(create_jwt).await
    }

    fn build_invalid_key_error(&self) -> Error {
        Error::Retryable(match &self.method {
            AuthMethod::KeyPair { secret_name } => format!(
                "the secret {secret_name} is not an unencrypted RSA key in PEM form, of 2048 to 4096 bits; \
                 `openssl pkcs8 -topk8 -nocrypt` writes one"
            ),
            _ => "the connection's private key is not an RSA key of 2048 to 4096 bits; `openssl genrsa 2048` \
                  generates one"
                .to_owned(),
        })
    }

    async fn read_secret(&self, name: &str, bypass_cache: bool) -> Result<Secret> {
        let secrets = &self.project.secrets;
        if bypass_cache { secrets.refresh_secret(name).await } else { secrets.get_secret(name).await }
    }
}

/// Returns the name by which Snowflake identifies the issuer of a workload identity token.
fn get_provider_name(cloud: Cloud) -> &'static str {
    match cloud {
        Cloud::Aws => "AWS",
        Cloud::Azure => "AZURE",
        Cloud::Gcp => "GCP",
    }
}

/// Returns `None` if `pem` is not a usable RSA key.
fn sign_jwt(pem: &Secret, subject: &str, now: DateTime<Utc>) -> Option<Secret> {
    let key = match PrivateKeyDer::from_pem_slice(pem.expose_secret().as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(der) => RsaKeyPair::from_der(der.secret_pkcs1_der()),
        der => RsaKeyPair::from_pkcs8(der.secret_der()),
    };
    let key = key.ok()?;
    let public_key = rustls::sign::public_key_to_spki(&rustls::pki_types::alg_id::RSA_ENCRYPTION, key.public());
    let fingerprint = BASE64_STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, &public_key));
    let claims = serde_json::json!({
        "iss": format!("{subject}.SHA256:{fingerprint}"),
        "sub": subject,
        "iat": now.timestamp(),
        "exp": (now + JWT_TTL).timestamp(),
    });
    let parts = [r#"{"alg":"RS256","typ":"JWT"}"#, &claims.to_string()];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message.as_bytes(), &mut signature).ok()?;
    Some(Secret::new(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))))
}
