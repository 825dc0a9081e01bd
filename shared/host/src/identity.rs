//! Workload identity tokens, with which a function authenticates to Snowflake without a stored key.

use async_trait::async_trait;
use snowchute_core::{Clock, Cloud, Error, Identity, Result, Secret};

use crate::cloud::aws::AwsClient;
use crate::cloud::google::GoogleClient;
use crate::cloud::{JwtCache, azure};
use crate::environment::Environment;
use crate::secrets::PERSONAL_TOKEN_VARIABLE;

const AUDIENCE: &str = "snowflakecomputing.com";
/// Snowflake's application in Microsoft Entra, which is the same for every account.
const ENTRA_RESOURCE: &str = "api://fd3f753b-eed3-462c-b6a7-a4b5bb650aad";

pub struct WorkloadIdentity {
    environment: Environment,
    aws: AwsClient,
    google: GoogleClient,
    /// One cache for each [`Cloud`].
    tokens: [JwtCache; 3],
}

impl WorkloadIdentity {
    pub fn new(environment: &Environment, clock: &Clock) -> Self {
        Self {
            environment: environment.clone(),
            aws: AwsClient::new(environment, clock),
            google: GoogleClient::new(environment, clock),
            tokens: std::array::from_fn(|_| JwtCache::new(clock)),
        }
    }

    async fn fetch_token(&self, cloud: Cloud) -> Result<Secret> {
        let (token, service) = match cloud {
            Cloud::Gcp => (self.google.fetch_identity_token(AUDIENCE).await, "Google's metadata server"),
            Cloud::Azure => (
                azure::fetch_identity_token(&self.environment, ENTRA_RESOURCE).await,
                "Azure, which needs the tenant's consent to Snowflake's application",
            ),
            Cloud::Aws => (
                self.aws.fetch_identity_token(AUDIENCE).await,
                "AWS STS, which needs outbound identity federation enabled and sts:GetWebIdentityToken allowed",
            ),
        };
        token.map_err(|error| {
            let context = format!("cannot get a workload identity token from {service}");
            Error::from_source(context, error)
                .with_hint(format_args!("Outside the cloud, set {PERSONAL_TOKEN_VARIABLE}"))
        })
    }
}

#[async_trait]
impl Identity for WorkloadIdentity {
    async fn get_snowflake_token(&self, cloud: Cloud) -> Result<Secret> {
        self.tokens[cloud as usize].get_or_fetch(self.fetch_token(cloud)).await
    }
}
