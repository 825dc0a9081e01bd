//! The authenticator `externalbrowser`: single sign-on with the account's SAML identity provider.

use serde_json::json;
use snowchute_config::ConnectionTarget;
use snowchute_core::snowflake_login::Credential;
use snowchute_core::{Error, Result, Secret};

use super::browser::{CallbackListener, fetch_json};

pub struct SingleSignOn {
    account_url: String,
    account_name: String,
    user: String,
}

impl SingleSignOn {
    pub fn new(target: &ConnectionTarget) -> Self {
        Self {
            account_url: target.url.clone(),
            account_name: target.account.get_name().to_uppercase(),
            user: target.user.clone().unwrap_or_default(),
        }
    }

    /// Requests the identity provider's URL from Snowflake, and waits until the user has signed in there.
    pub async fn fetch_assertion(&self) -> Result<Credential> {
        let listener = CallbackListener::bind_port(0).await?;
        let body = json!({ "data": {
            "CLIENT_APP_ID": "snowchute",
            "CLIENT_APP_VERSION": env!("CARGO_PKG_VERSION"),
            "ACCOUNT_NAME": self.account_name,
            "LOGIN_NAME": self.user,
            "AUTHENTICATOR": "EXTERNALBROWSER",
            "BROWSER_MODE_REDIRECT_PORT": listener.port.to_string(),
        }});
        let url = format!("{}/session/authenticator-request", self.account_url);
        let response = fetch_json("start the single sign-on", |client| client.post(url).json(&body)).await?;
        let [Some(sign_in_url), Some(proof_key)] = ["ssoUrl", "proofKey"].map(|key| response["data"][key].as_str())
        else {
            return Err(Error::Retryable(format!(
                "cannot start the single sign-on: {}. If the account has no identity provider, set `authenticator` to \
                 `oauth_authorization_code`",
                response["message"].as_str().unwrap_or("no message").trim_end_matches('.')
            )));
        };
        let mut parameters = listener
            .receive_result(sign_in_url, &self.account_url, |parameters| parameters.contains_key("token"))
            .await?;
        let token = Secret::new(parameters.remove("token").unwrap_or_default());
        Ok(Credential::Assertion { token, proof_key: Secret::new(proof_key) })
    }
}
