//! Microsoft Entra tokens. `object_store`'s providers request them only for Azure Storage, so they are not used.

use std::process::{Command, Stdio};

use serde_json::Value;
use snowchute_core::{Error, Secret};

use super::request::{CloudError, get_http_client, send_request};
use crate::environment::Environment;

/// Requests a JWT that asserts this process's managed identity to `resource`.
pub async fn fetch_identity_token(environment: &Environment, resource: &str) -> Result<Secret, CloudError> {
    let build_unset_error =
        || CloudError::Other("IDENTITY_ENDPOINT is not set, so there is no managed identity".to_owned());
    let mut request =
        get_http_client()?.get(environment.get_variable("IDENTITY_ENDPOINT").ok_or_else(build_unset_error)?);
    request = request.query(&[("api-version", "2019-08-01"), ("resource", resource)]);
    // A virtual machine's endpoint requires `metadata`, and a function's requires `x-identity-header`.
    request = request.header("metadata", "true");
    if let Some(identity_header) = environment.get_variable("IDENTITY_HEADER") {
        request = request.header("x-identity-header", identity_header);
    }
    if let Some(client_id) = environment.get_variable("AZURE_CLIENT_ID") {
        request = request.query(&[("client_id", client_id)]);
    }
    parse_token(send_request(request).await?.as_bytes(), "access_token")
}

/// Requests the managed identity's token or, without one, the token of the user who is logged in to the Azure CLI.
pub async fn fetch_access_token(environment: &Environment, resource: &'static str) -> Result<Secret, CloudError> {
    if environment.get_variable("IDENTITY_ENDPOINT").is_some() {
        return fetch_identity_token(environment, resource).await;
    }
    let mut command = Command::new(if cfg!(windows) { "az.cmd" } else { "az" });
    command.args(["account", "get-access-token", "--output", "json", "--resource", resource]).stdin(Stdio::null());
    match tokio::task::spawn_blocking(move || command.output()).await.map_err(|_| Error::Cancelled)? {
        Ok(output) if output.status.success() => parse_token(&output.stdout, "accessToken"),
        _ => Err(CloudError::Other(
            "there is no managed identity, and the Azure CLI returned no token: run `az login`".into(),
        )),
    }
}

fn parse_token(json: &[u8], field: &str) -> Result<Secret, CloudError> {
    let grant: Value = serde_json::from_slice(json).unwrap_or_default();
    grant[field].as_str().map(Secret::new).ok_or_else(CloudError::new_unexpected_response)
}
