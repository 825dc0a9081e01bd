//! Stores OAuth2 tokens in the work bucket, and provides the lock under which they are refreshed.
//!
//! The tokens are encrypted with a key derived from the grant's secret, so access to the bucket alone does not reveal
//! them. When the user replaces the secret, the tokens become unreadable and the grant starts again.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use snowchute_config::hash_parts;
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Result, Secret};

use crate::state::bucket_lock::BucketLock;

const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSet {
    /// The latest refresh token, which the secret store may not have yet.
    pub refresh_token: Option<String>,
    /// Keyed by the hash of the grant's config, because grants with different scopes can share a refresh token.
    pub access_tokens: BTreeMap<String, AccessToken>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessToken {
    pub value: String,
    #[serde(rename = "expires")]
    pub expires_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize)]
struct StoredTokens {
    format: u64,
    /// One copy of the [`TokenSet`] for each encryption key, as a Base64 nonce and ciphertext.
    #[serde(default)]
    ciphertexts: Vec<String>,
}

pub struct TokenStore {
    work_bucket: Bucket,
    prefix: String,
}

impl TokenStore {
    pub fn new(work_bucket: &Bucket, account: &str) -> Self {
        Self { work_bucket: work_bucket.clone(), prefix: format!("fetches/v1/oauth/{}/", hash_parts(&[account])) }
    }

    /// Returns `None` if no tokens are stored, or if `secret` does not decrypt them.
    pub async fn read_tokens(&self, secret: &Secret) -> Result<Option<TokenSet>> {
        let key = self.get_tokens_key();
        let Some(stored) = self.work_bucket.get_versioned_json::<StoredTokens>(&key, FORMAT_VERSION).await? else {
            return Ok(None);
        };
        let Some(plaintext) = stored.ciphertexts.iter().find_map(|text| decrypt_text(secret, text)) else {
            return Ok(None);
        };
        // The parser's message is discarded because it could quote a token.
        serde_json::from_slice(&plaintext).map(Some).map_err(|_| Error::Retryable(format!("cannot parse {key}")))
    }

    /// Stores `tokens` so that any one of `secrets` decrypts them.
    pub async fn write_tokens(&self, tokens: &TokenSet, secrets: &[&Secret]) -> Result<()> {
        let encrypt = |secret: &&Secret| encrypt_bytes(secret, serde_json::to_vec(tokens).ok()?);
        let ciphertexts = secrets.iter().map(encrypt).collect::<Option<_>>();
        let ciphertexts = ciphertexts.ok_or_else(|| Error::Retryable("cannot encrypt the OAuth2 tokens".to_owned()))?;
        self.work_bucket.put_json(&self.get_tokens_key(), &StoredTokens { format: FORMAT_VERSION, ciphertexts }).await
    }

    pub async fn acquire_lock(&self) -> Result<BucketLock<'_>> {
        BucketLock::acquire_lock(&self.work_bucket, &format!("{}locks/", self.prefix)).await
    }

    fn get_tokens_key(&self) -> String {
        format!("{}tokens.json", self.prefix)
    }
}

fn derive_key(secret: &Secret) -> Option<LessSafeKey> {
    let key = blake3::derive_key("snowchute OAuth2 token store, format 1", secret.expose_secret().as_bytes());
    UnboundKey::new(&CHACHA20_POLY1305, &key).map(LessSafeKey::new).ok()
}

fn encrypt_bytes(secret: &Secret, mut bytes: Vec<u8>) -> Option<String> {
    let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new()).ok()?.expose();
    derive_key(secret)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes).ok()?;
    Some(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
}

fn decrypt_text(secret: &Secret, text: &str) -> Option<Vec<u8>> {
    let mut bytes = BASE64_STANDARD.decode(text).ok()?;
    let (nonce, ciphertext) = bytes.split_at_mut_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    Some(derive_key(secret)?.open_in_place(nonce, Aad::empty(), ciphertext).ok()?.to_vec())
}
