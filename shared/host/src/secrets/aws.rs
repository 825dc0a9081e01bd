//! AWS Secrets Manager.

use async_trait::async_trait;
use serde_json::{Value, json};
use snowchute_core::{Clock, Secret};
use uuid::Uuid;

use super::store::{SecretStore, get_json_string};
use crate::cloud::CloudError;
use crate::cloud::aws::{AwsClient, Service};
use crate::environment::Environment;

const SERVICE: Service = Service { name: "secretsmanager", endpoint_variable: "AWS_ENDPOINT_URL_SECRETS_MANAGER" };

pub struct SecretsManager {
    aws: AwsClient,
    prefix: String,
}

impl SecretsManager {
    pub fn new(environment: &Environment, prefix: &str, clock: &Clock) -> Self {
        Self { aws: AwsClient::new(environment, clock), prefix: prefix.to_owned() }
    }

    async fn call_action(&self, action: &'static str, name: &str, mut input: Value) -> Result<String, CloudError> {
        input["SecretId"] = format!("{}{name}", self.prefix).into();
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", action)];
        self.aws.post_signed_request(&SERVICE, &headers, input.to_string()).await
    }
}

#[async_trait]
impl SecretStore for SecretsManager {
    fn describe_location(&self, name: &str) -> String {
        format!("{}{name} in Secrets Manager", self.prefix)
    }

    async fn read_secret(&self, name: &str) -> Result<String, CloudError> {
        let response = self.call_action("secretsmanager.GetSecretValue", name, json!({})).await?;
        get_json_string(&response, "/SecretString")
            .map_err(|_| CloudError::Other("its value is not a SecretString".to_owned()))
    }

    async fn write_secret(&self, name: &str, value: &Secret) -> Result<(), CloudError> {
        // The service requires this idempotency token to distinguish a retry from a new version.
        let request_token = Uuid::new_v4().to_string();
        let input = json!({ "SecretString": value.expose_secret(), "ClientRequestToken": request_token });
        self.call_action("secretsmanager.PutSecretValue", name, input).await.map(drop)
    }
}
