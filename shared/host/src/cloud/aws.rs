//! Signed requests to AWS, with the same credentials as the bucket clients.

use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use reqwest::Method;
use reqwest::header::HeaderMap;
use snowchute_core::storage::CloudSettings;
use snowchute_core::{Clock, Error, Result, Secret};
use tokio::sync::OnceCell;

use super::request::{CloudError, find_xml_text, get_http_client, send_request};
use crate::environment::Environment;

pub struct AwsClient {
    environment: Environment,
    settings: CloudSettings,
    credentials: OnceCell<AwsCredentialProvider>,
}

pub struct Service {
    pub name: &'static str,
    pub endpoint_variable: &'static str,
}

const STS: Service = Service { name: "sts", endpoint_variable: "AWS_ENDPOINT_URL_STS" };

impl AwsClient {
    pub fn new(environment: &Environment, clock: &Clock) -> Self {
        let settings = CloudSettings::new(environment.iter(), None, clock);
        Self { environment: environment.clone(), settings, credentials: OnceCell::new() }
    }

    /// Requests a JWT that asserts this process's role to `audience`.
    pub async fn fetch_identity_token(&self, audience: &str) -> Result<Secret, CloudError> {
        let form = format!(
            "Action=GetWebIdentityToken&Version=2011-06-15&SigningAlgorithm=ES384&Audience.member.1={audience}"
        );
        let response =
            self.post_signed_request(&STS, &[("content-type", "application/x-www-form-urlencoded")], form).await?;
        find_xml_text(&response, "WebIdentityToken").map(Secret::new).ok_or_else(CloudError::new_unexpected_response)
    }

    pub async fn post_signed_request(
        &self,
        service: &Service,
        headers: &[(&'static str, &'static str)],
        body: String,
    ) -> Result<String, CloudError> {
        let region = self.settings.get_aws_region().ok_or_else(|| CloudError::Other("set AWS_REGION".to_owned()))?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let build_regional_url = || format!("https://{}.{region}.{domain}", service.name);
        let endpoint =
            [service.endpoint_variable, "AWS_ENDPOINT_URL"].iter().find_map(|name| self.environment.get_url(name));
        let url = format!("{}/", endpoint.unwrap_or_else(build_regional_url));
        let request = get_http_client()?.post(&url);
        let signed_headers = self.sign_request(service, &region, &url, headers, &body).await;
        let signed_headers = signed_headers
            .map_err(|error| Error::from_source(format_args!("cannot sign a request to {url}"), error))?;
        send_request(request.headers(signed_headers).body(body)).await
    }

    async fn sign_request(
        &self,
        service: &Service,
        region: &str,
        url: &str,
        headers: &[(&'static str, &'static str)],
        body: &str,
    ) -> Result<HeaderMap, Box<dyn std::error::Error + Send + Sync>> {
        let provider = self.credentials.get_or_try_init(async || self.create_credential_provider()).await?;
        let credential = provider.get_credential().await?;
        let builder = axum::http::Request::builder().method(Method::POST).uri(url);
        let builder = headers.iter().fold(builder, |builder, &(name, value)| builder.header(name, value));
        let mut request: HttpRequest = builder.body(body.to_owned().into())?;
        let authorizer = AwsAuthorizer::new(&credential, service.name, region);
        authorizer.try_authorize(&mut request, None)?;
        Ok(request.into_parts().0.headers)
    }

    /// `object_store` exposes its credential chain only through a bucket client, so this builds one. It sends no
    /// request.
    fn create_credential_provider(&self) -> object_store::Result<AwsCredentialProvider> {
        Ok(self.settings.create_aws_builder().with_bucket_name("unused").build()?.credentials().clone())
    }
}
