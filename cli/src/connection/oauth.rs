//! The authenticator `oauth_authorization_code`: OAuth with PKCE, by default through Snowflake's built-in integration
//! for local applications.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::{DateTime, TimeDelta, Utc};
use ring::digest::{SHA256, digest};
use snowchute_config::{ConnectionTarget, is_secure_url};
use snowchute_core::{Clock, Error, Result, Secret, generate_unique_suffix};
use tokio::sync::Mutex;
use url::Url;

use super::browser::{CallbackListener, Parameters, fetch_json};
use super::settings::ConnectionSettings;

/// Both the id and the secret of the built-in integration.
const LOCAL_APPLICATION: &str = "LOCAL_APPLICATION";
const DEFAULT_TTL_SECS: i64 = 600;

pub struct OAuthClient {
    account_url: String,
    authorization_url: Url,
    token_url: Url,
    /// Without a port, a free one is used.
    redirect_url: Url,
    client_id: String,
    client_secret: Secret,
    scope: Option<String>,
    clock: Clock,
    /// A failure is kept, so that concurrent loads do not each open a browser.
    tokens: Mutex<Option<Result<Tokens>>>,
}

struct Tokens {
    access_token: Secret,
    refresh_token: Option<Secret>,
    refresh_time: DateTime<Utc>,
}

impl OAuthClient {
    pub fn new(settings: &ConnectionSettings, target: &ConnectionTarget) -> Result<Self> {
        let parse_url = |key: &str, default: String| {
            let url = settings.get_value(key).or(Some(default)).filter(|url| is_secure_url(url));
            url.and_then(|url| Url::parse(&url).ok())
                .ok_or_else(|| settings.build_error(format_args!("`{key}` must be an https:// or loopback URL")))
        };
        let format_role_scope = || Some(format!("session:role:{}", target.role.as_ref()?.as_str().to_uppercase()));
        Ok(Self {
            account_url: target.url.clone(),
            authorization_url: parse_url("oauth_authorization_url", format!("{}/oauth/authorize", target.url))?,
            token_url: parse_url("oauth_token_request_url", format!("{}/oauth/token-request", target.url))?,
            redirect_url: parse_url("oauth_redirect_uri", "http://127.0.0.1".to_owned())?,
            client_id: settings.get_value("oauth_client_id").unwrap_or(LOCAL_APPLICATION.to_owned()),
            client_secret: settings.get_secret("oauth_client_secret").unwrap_or(Secret::new(LOCAL_APPLICATION)),
            scope: settings.get_value("oauth_scope").or_else(format_role_scope),
            clock: Clock::default(),
            tokens: Mutex::default(),
        })
    }

    /// Returns a current access token. Opens the browser unless a refresh token provides one. `bypass_cache` never
    /// opens it, because a token that Snowflake rejects before its expiry would be rejected again.
    pub async fn get_access_token(&self, bypass_cache: bool) -> Result<Secret> {
        let mut state = self.tokens.lock().await;
        let result = match state.take() {
            None => self.authorize_in_browser().await,
            Some(Ok(tokens)) if self.clock.get_time() >= tokens.refresh_time => {
                match self.refresh_tokens(&tokens).await {
                    Some(tokens) => Ok(tokens),
                    None => self.authorize_in_browser().await,
                }
            }
            Some(Ok(tokens)) if bypass_cache => Ok(self.refresh_tokens(&tokens).await.unwrap_or(tokens)),
            Some(result) => result,
        };
        state.insert(result).as_ref().map(|tokens| tokens.access_token.clone()).map_err(Error::clone)
    }

    /// Returns `None` if there is no refresh token, or if the request fails.
    async fn refresh_tokens(&self, tokens: &Tokens) -> Option<Tokens> {
        let refresh_token = tokens.refresh_token.as_ref()?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token.expose_secret())];
        let mut new_tokens = self.request_tokens(&form).await.ok()?;
        new_tokens.refresh_token.get_or_insert_with(|| refresh_token.clone());
        Some(new_tokens)
    }

    async fn authorize_in_browser(&self) -> Result<Tokens> {
        let mut redirect_url = self.redirect_url.clone();
        let listener = CallbackListener::bind_port(redirect_url.port().unwrap_or(0)).await?;
        let _ = redirect_url.set_port(Some(listener.port));
        // A registered URI must match exactly, and parsing adds a slash to an empty path.
        let redirect_uri = if redirect_url.path() == "/" {
            redirect_url.as_str().trim_end_matches('/')
        } else {
            redirect_url.as_str()
        };
        let generate_secret = || String::from_iter(std::iter::repeat_with(generate_unique_suffix).take(4));
        let (state, verifier) = (generate_secret(), generate_secret());
        let mut sign_in_url = self.authorization_url.clone();
        sign_in_url.query_pairs_mut().extend_pairs(self.scope.iter().map(|scope| ("scope", scope))).extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", redirect_uri),
            ("state", &state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        let has_state = move |parameters: &Parameters| parameters.get("state") == Some(&state);
        let parameters = listener.receive_result(sign_in_url.as_str(), &self.account_url, has_state).await?;
        let Some(code) = parameters.get("code") else {
            return Err(build_denial_error(
                ["error_description", "error"].iter().find_map(|key| parameters.get(*key)).map(String::as_str),
            ));
        };
        let grant_type = ("grant_type", "authorization_code");
        self.request_tokens(&[grant_type, ("code", code), ("redirect_uri", redirect_uri), ("code_verifier", &verifier)])
            .await
    }

    async fn request_tokens(&self, form: &[(&str, &str)]) -> Result<Tokens> {
        let build_request = |client: &reqwest::Client| {
            let request = client.post(self.token_url.clone()).form(form);
            request.basic_auth(&self.client_id, Some(self.client_secret.expose_secret()))
        };
        let response = fetch_json("request an OAuth token", build_request).await?;
        let get_string = |key: &str| response[key].as_str();
        let Some(access_token) = get_string("access_token").map(Secret::new) else {
            return Err(build_denial_error(["message", "error_description", "error"].into_iter().find_map(get_string)));
        };
        let ttl_secs = response["expires_in"].as_i64().unwrap_or(DEFAULT_TTL_SECS).clamp(0, 86_400);
        // The token must still be valid when the request arrives.
        let refresh_time = self.clock.get_time() + TimeDelta::seconds(ttl_secs) * 9 / 10;
        Ok(Tokens { access_token, refresh_token: get_string("refresh_token").map(Secret::new), refresh_time })
    }
}

fn build_denial_error(reason: Option<&str>) -> Error {
    Error::Retryable(format!(
        "the OAuth sign-in failed: {}. Check `role`, because Snowflake blocks ACCOUNTADMIN and SECURITYADMIN for OAuth \
         by default",
        reason.unwrap_or("no message").trim_end_matches('.')
    ))
}
