//! Creates the `ObjectStore` client for a location and selects its credentials.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use snowchute_config::{Cloud, Location};

use super::azure_delete::SingleDeletes;
use super::cli_login::{CliCredential, CliLogin, ENABLE_VARIABLE};
use super::gcs_encoding::StoredEncoding;
use super::invalid_keys::KeyEscapingConnector;
use super::local_store::LocalStore;
use crate::Clock;

// An environment variable for any of these keys selects a credential, and takes precedence over the CLI's login.
const AWS_CREDENTIAL_KEYS: &[AmazonS3ConfigKey] = {
    use AmazonS3ConfigKey::*;
    &[AccessKeyId, WebIdentityTokenFile, ContainerCredentialsRelativeUri, ContainerCredentialsFullUri, SkipSignature]
};
const AZURE_CREDENTIAL_KEYS: &[AzureConfigKey] = {
    use AzureConfigKey::*;
    &[
        AccessKey,
        ClientSecret,
        CredentialType,
        FederatedTokenFile,
        MsiEndpoint,
        SasKey,
        SkipSignature,
        Token,
        UseEmulator,
    ]
};
const GOOGLE_CREDENTIAL_KEYS: &[GoogleConfigKey] = {
    use GoogleConfigKey::*;
    &[BearerToken, ServiceAccount, ServiceAccountKey, SkipSignature]
};

/// The three clouds' standard credential and endpoint environment variables, under their `object_store` names.
#[derive(Default)]
pub struct CloudSettings {
    pub(super) clock: Clock,
    variables: Vec<(String, String)>,
    /// The `PATH` in which to search for the clouds' CLIs, or `None` if their logins are not used.
    cli_search_path: Option<String>,
    aws_login: OnceLock<Option<Arc<CliLogin<AwsCredential>>>>,
    azure_login: OnceLock<Option<Arc<CliLogin<AzureCredential>>>>,
    google_login: OnceLock<Option<Arc<CliLogin<GcpCredential>>>>,
    aws_profile_region: OnceLock<Option<String>>,
}

impl CloudSettings {
    pub fn new(
        variables: impl IntoIterator<Item = (String, String)>,
        azure_account: Option<&str>,
        clock: &Clock,
    ) -> Self {
        let rename = |(name, value): (String, String)| match name.as_str() {
            "IDENTITY_ENDPOINT" => ("azure_msi_endpoint".to_owned(), value),
            _ => (name.to_ascii_lowercase(), value),
        };
        let variables: Vec<_> = variables.into_iter().map(rename).collect();
        let get_variable = |name: &str| variables.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        // Cloud Run sets K_SERVICE. Lambda and Azure Functions set credential variables.
        let is_cli_enabled = get_variable("K_SERVICE").is_none()
            && get_variable(ENABLE_VARIABLE).is_none_or(|(_, value)| !value.eq_ignore_ascii_case("false"));
        let cli_search_path = get_variable("PATH").filter(|_| is_cli_enabled).map(|(_, path)| path.clone());
        let account = azure_account.map(|account| ("azure_storage_account_name".to_owned(), account.to_owned()));
        let is_setting =
            |(name, _): &(String, String)| ["aws_", "azure_", "google_"].iter().any(|prefix| name.starts_with(prefix));
        let variables = variables.into_iter().filter(is_setting).chain(account).collect();
        Self { clock: clock.clone(), variables, cli_search_path, ..Self::default() }
    }

    /// Returns the region from the environment variables, or else from the AWS CLI's profile.
    pub fn get_aws_region(&self) -> Option<String> {
        let find_value = |expected| self.parse_variables("aws_").find(|(key, _)| expected == *key);
        match find_value(AmazonS3ConfigKey::Region).or_else(|| find_value(AmazonS3ConfigKey::DefaultRegion)) {
            Some((_, region)) => Some(region.to_owned()),
            None => self.aws_profile_region.get_or_init(|| self.get_aws_login()?.read_profile_region()).clone(),
        }
    }

    pub fn create_aws_builder(&self) -> AmazonS3Builder {
        let builder = AmazonS3Builder::new().with_client_options(create_client_options());
        let builder =
            self.parse_variables("aws_").fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let builder = self.get_aws_region().into_iter().fold(builder, AmazonS3Builder::with_region);
        match self.get_aws_login() {
            Some(login) => builder.with_credentials(login),
            None => builder,
        }
    }

    fn create_azure_builder(&self) -> MicrosoftAzureBuilder {
        let builder = MicrosoftAzureBuilder::new().with_client_options(create_client_options());
        let builder =
            self.parse_variables("azure_").fold(builder, |builder, (key, value)| builder.with_config(key, value));
        match self.azure_login.get_or_init(|| self.find_login("azure_", AZURE_CREDENTIAL_KEYS)) {
            Some(login) => builder.with_credentials(login.clone()),
            None => builder,
        }
    }

    pub fn create_google_builder(&self) -> GoogleCloudStorageBuilder {
        let builder = GoogleCloudStorageBuilder::new().with_client_options(create_client_options());
        let builder =
            self.parse_variables("google_").fold(builder, |builder, (key, value)| builder.with_config(key, value));
        match self.google_login.get_or_init(|| self.find_login("google_", GOOGLE_CREDENTIAL_KEYS)) {
            Some(login) => builder.with_credentials(login.clone()),
            None => builder,
        }
    }

    fn get_aws_login(&self) -> Option<Arc<CliLogin<AwsCredential>>> {
        self.aws_login.get_or_init(|| self.find_login("aws_", AWS_CREDENTIAL_KEYS)).clone()
    }

    fn find_login<Credential: CliCredential, Key: FromStr + PartialEq>(
        &self,
        prefix: &str,
        credential_keys: &[Key],
    ) -> Option<Arc<CliLogin<Credential>>> {
        let has_credential = self.parse_variables(prefix).any(|(key, _)| credential_keys.contains(&key));
        CliLogin::find_executable(self.cli_search_path.as_deref().filter(|_| !has_credential)?, &self.clock)
    }

    fn parse_variables<Key: FromStr>(&self, prefix: &str) -> impl Iterator<Item = (Key, &str)> {
        let variables = self.variables.iter().filter(move |(name, _)| name.starts_with(prefix));
        variables.filter_map(|(name, value)| Some((name.parse().ok()?, value.as_str())))
    }
}

fn create_client_options() -> ClientOptions {
    crate::http::install_tls();
    ClientOptions::new().with_timeout(Duration::from_secs(120))
}

pub(super) fn create_store(
    location: &Location,
    settings: &CloudSettings,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let Location::Bucket { cloud, name, .. } = location else { return Ok(Arc::new(LocalStore)) };
    // The queue redelivers a failed event, so an invocation need not spend its full timeout on one request.
    let retry = RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    Ok(match cloud {
        Cloud::Aws => {
            let builder = settings.create_aws_builder().with_bucket_name(name);
            Arc::new(builder.with_retry(retry).with_http_connector(KeyEscapingConnector).build()?)
        }
        Cloud::Azure => {
            let builder = settings.create_azure_builder().with_container_name(name);
            Arc::new(builder.with_retry(retry).with_http_connector(SingleDeletes(KeyEscapingConnector)).build()?)
        }
        Cloud::Gcp => {
            // `Bucket` deletes one object per call, so the batch endpoint would save no request.
            let builder = settings.create_google_builder().with_bucket_name(name).with_disable_bulk_delete(true);
            Arc::new(builder.with_retry(retry).with_http_connector(StoredEncoding(KeyEscapingConnector)).build()?)
        }
    })
}
