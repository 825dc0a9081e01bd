//! Shares OAuth2 access tokens between processes, and saves rotated refresh tokens.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use snowchute_core::storage::Bucket;
use snowchute_core::{Error, Result, Secret};

use crate::auth::oauth::Grant;
use crate::auth::token_store::{AccessToken, TokenSet, TokenStore};
use crate::error::FetchResult;
use crate::redaction::RedactedSecret;

#[derive(Clone)]
pub struct Token {
    pub secret: RedactedSecret,
    pub expires_at: DateTime<Utc>,
}

/// Tokens that could be written to neither the work bucket nor the secret store, with the secret that they replace.
type UnsavedTokens = Option<(Secret, TokenSet)>;

/// Provides access tokens. Grants that share a refresh token are serialised across all processes, because a refresh
/// token may be valid for only one use.
pub struct TokenProvider {
    work_bucket: Bucket,
    unsaved_by_account: Mutex<HashMap<String, Arc<tokio::sync::Mutex<UnsavedTokens>>>>,
}

impl TokenProvider {
    pub fn new(work_bucket: &Bucket) -> Self {
        Self { work_bucket: work_bucket.clone(), unsaved_by_account: Mutex::default() }
    }

    /// Returns an unexpired access token other than `rejected`, and requests a new one if none is stored.
    pub async fn get_access_token(&self, grant: Grant, rejected: Option<Secret>) -> FetchResult<Token> {
        let account =
            grant.config.refresh_token.as_ref().map_or_else(|| grant.compute_id(), |name| name.secret.clone());
        let store = TokenStore::new(&self.work_bucket, &account);
        let unsaved = self.unsaved_by_account.lock().entry(account).or_default().clone();
        // A spawned task is not cancelled at the deadline, which could otherwise fall between the rotation of a refresh
        // token and the write that stores it.
        let task = tokio::spawn(async move {
            let mut unsaved = unsaved.lock().await;
            let stored = store.read_tokens(&grant.read_encryption_secret(false).await?).await?;
            if let Some(token) = stored.and_then(|tokens| find_valid_token(&grant, &tokens, rejected.as_ref())) {
                return Ok(token);
            }
            let lock = store.acquire_lock().await?;
            let token = refresh_access_token(&grant, &store, &mut unsaved, rejected.as_ref()).await;
            lock.release_lock().await;
            token
        });
        task.await.unwrap_or(Err(Error::Cancelled.into()))
    }
}

impl From<&AccessToken> for Token {
    fn from(token: &AccessToken) -> Self {
        Self { secret: RedactedSecret::new("access-token", Secret::new(&token.value)), expires_at: token.expires_at }
    }
}

fn find_valid_token(grant: &Grant, tokens: &TokenSet, rejected: Option<&Secret>) -> Option<Token> {
    let token = tokens.access_tokens.get(&grant.compute_id()).map(Token::from)?;
    (grant.clock.get_time() < token.expires_at && Some(&token.secret.value) != rejected).then_some(token)
}

/// Requires the lock. Reads the store again first, because another process may have refreshed the token while this one
/// waited for the lock.
async fn refresh_access_token(
    grant: &Grant,
    store: &TokenStore,
    unsaved: &mut UnsavedTokens,
    rejected: Option<&Secret>,
) -> FetchResult<Token> {
    let secret = grant.read_encryption_secret(true).await?;
    let mut tokens = match unsaved.clone().filter(|(old_secret, _)| *old_secret == secret) {
        Some((_, tokens)) => tokens,
        None => store.read_tokens(&secret).await?.unwrap_or_default(),
    };
    if let Some(token) = find_valid_token(grant, &tokens, rejected) {
        if unsaved.is_some() {
            save_tokens(grant, store, unsaved, secret, tokens).await?;
        }
        return Ok(token);
    }
    let latest_refresh_token = tokens.refresh_token.as_ref().map_or_else(|| secret.clone(), Secret::new);
    let response = grant.request_tokens(latest_refresh_token).await?;
    tokens.refresh_token = response.rotated_refresh_token.or(tokens.refresh_token);
    tokens.access_tokens.retain(|_, token| token.expires_at > grant.clock.get_time());
    if let Ok(access_token) = &response.access_token {
        tokens.access_tokens.insert(grant.compute_id(), access_token.clone());
    }
    save_tokens(grant, store, unsaved, secret, tokens).await?;
    Ok(Token::from(&response.access_token?))
}

/// Writes `tokens` to the work bucket and a rotated refresh token to the secret store. Fails only if both writes
/// fail. The old `secret` also decrypts the tokens, so no refresh token is lost if the secret store returns a stale
/// value, or rejects the new one as AWS does at its version quota.
async fn save_tokens(
    grant: &Grant,
    store: &TokenStore,
    unsaved: &mut UnsavedTokens,
    secret: Secret,
    tokens: TokenSet,
) -> Result<()> {
    let rotated = tokens.refresh_token.as_ref().map(Secret::new).filter(|latest| *latest != secret);
    let keys: Vec<_> = [&secret].into_iter().chain(&rotated).collect();
    let bucket_result = store.write_tokens(&tokens, &keys).await;
    let secret_result = match grant.config.refresh_token.as_ref().zip(rotated) {
        Some((name, rotated)) => grant.secret_reader.store.put_secret(&name.secret, &rotated).await,
        None => Ok(()),
    };
    *unsaved = None;
    match (bucket_result, secret_result) {
        (Err(bucket_error), Err(secret_error)) => {
            *unsaved = Some((secret, tokens));
            return Err(Error::Retryable(format!(
                "the new refresh token cannot be stored: {secret_error}; {bucket_error}"
            )));
        }
        (Err(error), Ok(())) => tracing::warn!("the access token is not shared with other processes: {error}"),
        (Ok(()), Err(error)) => {
            tracing::warn!(event = "fetch_secret_not_saved", "only the work bucket has the new refresh token: {error}");
        }
        (Ok(()), Ok(())) => {}
    }
    Ok(())
}
