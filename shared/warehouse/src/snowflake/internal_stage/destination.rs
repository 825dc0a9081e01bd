//! The response to a `PUT` statement, and the HTTP request that it authorises on each cloud.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use serde::Deserialize;
use snowchute_config::is_secure_url;

/// The only Google Cloud region that has no global endpoint.
const REGIONAL_ONLY_GCS_REGION: &str = "me-central2";

pub type RequestError = Box<dyn std::error::Error + Send + Sync>;

/// It has no `Debug`, because it contains credentials.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    stage_info: StageInfo,
    #[serde(default)]
    encryption_material: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StageInfo {
    location_type: String,
    /// The bucket or container, followed by the prefix of the stage's directory.
    location: String,
    region: Option<String>,
    end_point: Option<String>,
    storage_account: Option<String>,
    presigned_url: Option<String>,
    use_regional_url: Option<bool>,
    use_virtual_url: Option<bool>,
    is_client_side_encrypted: Option<bool>,
    creds: Option<Credentials>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Credentials {
    aws_key_id: Option<String>,
    aws_secret_key: Option<String>,
    aws_token: Option<String>,
    azure_sas_token: Option<String>,
    gcs_access_token: Option<String>,
}

impl Destination {
    /// Returns whether the stage reads only files that the client has encrypted.
    pub fn requires_client_encryption(&self) -> bool {
        // The material is one object, or a list with one for each file.
        let material = self.encryption_material.get(0).unwrap_or(&self.encryption_material);
        material["queryStageMasterKey"].is_string() && self.stage_info.is_client_side_encrypted != Some(false)
    }

    /// Returns whether it authorises only the file that the statement named, instead of the entire directory.
    pub fn is_for_single_file(&self) -> bool {
        let StageInfo { location_type, creds, .. } = &self.stage_info;
        location_type == "GCS" && creds.as_ref().and_then(|creds| get_nonempty(&creds.gcs_access_token)).is_none()
    }

    /// Returns the request, without its body, that stores `file_name`. `digest` is the SHA-256 of its content.
    pub fn build_request(&self, file_name: &str, digest: &[u8]) -> Result<HttpRequest, RequestError> {
        let (info, no_credentials) = (&self.stage_info, Credentials::default());
        let credentials = info.creds.as_ref().unwrap_or(&no_credentials);
        let start_request = |url: &str, digest_header: &str| match is_secure_url(url) {
            true => Ok(http::Request::put(url).header(digest_header, BASE64_STANDARD.encode(digest))),
            false => Err("the stage's URL does not use TLS"),
        };
        let (url, body) = (info.format_object_url(file_name), HttpRequestBody::empty());
        Ok(match info.location_type.as_str() {
            "S3" => {
                let credential = AwsCredential {
                    key_id: get_required(&credentials.aws_key_id, "AWS_KEY_ID")?.to_owned(),
                    secret_key: get_required(&credentials.aws_secret_key, "AWS_SECRET_KEY")?.to_owned(),
                    token: get_nonempty(&credentials.aws_token).map(str::to_owned),
                };
                let builder = start_request(&url, "x-amz-meta-sfc-digest")?;
                let mut request = builder.header(CONTENT_TYPE, "application/octet-stream").body(body)?;
                let authorizer = AwsAuthorizer::new(&credential, "s3", get_required(&info.region, "region")?);
                authorizer.try_authorize(&mut request, Some(digest))?;
                request
            }
            "AZURE" => {
                let signature = get_required(&credentials.azure_sas_token, "AZURE_SAS_TOKEN")?.trim_start_matches('?');
                let builder = start_request(&format!("{url}?{signature}"), "x-ms-meta-sfcdigest")?;
                builder.header("x-ms-blob-type", "BlockBlob").body(body)?
            }
            "GCS" => match get_nonempty(&credentials.gcs_access_token) {
                Some(token) => start_request(&url, "x-goog-meta-sfc-digest")?
                    .header(AUTHORIZATION, format!("Bearer {token}"))
                    .body(body)?,
                None => start_request(get_required(&info.presigned_url, "presignedUrl")?, "x-goog-meta-sfc-digest")?
                    .body(body)?,
            },
            other => return Err(format!("the stage has the unsupported location type {other}").into()),
        })
    }
}

impl StageInfo {
    /// Returns the URL of `file_name` in the stage's directory, on the host that Snowflake's drivers would select.
    fn format_object_url(&self, file_name: &str) -> String {
        let path = format!("{}/{file_name}", self.location.trim_end_matches('/'));
        let (bucket, key) = path.split_once('/').unwrap_or_default();
        let region = self.region.as_deref().unwrap_or_default().to_lowercase();
        let endpoint = get_nonempty(&self.end_point).map(|endpoint| endpoint.trim_end_matches('/'));
        match (self.location_type.as_str(), endpoint) {
            (_, Some(base_url)) if base_url.contains("://") => format!("{base_url}/{path}"),
            ("S3", _) if region.starts_with("cn-") => format!("https://{bucket}.s3.{region}.amazonaws.com.cn/{key}"),
            ("S3", Some(endpoint)) => format!("https://{bucket}.{endpoint}/{key}"),
            ("S3", None) => format!("https://{bucket}.s3.{region}.amazonaws.com/{key}"),
            ("AZURE", endpoint) => {
                let domain = endpoint.unwrap_or("core.windows.net").trim_start_matches("blob.");
                format!("https://{}.blob.{domain}/{path}", self.storage_account.as_deref().unwrap_or_default())
            }
            (_, endpoint) if self.use_virtual_url == Some(true) => match endpoint {
                Some(endpoint) => format!("https://{endpoint}/{key}"),
                None => format!("https://{bucket}.storage.googleapis.com/{key}"),
            },
            (_, Some(endpoint)) => format!("https://{endpoint}/{path}"),
            _ if self.use_regional_url == Some(true) || region == REGIONAL_ONLY_GCS_REGION => {
                format!("https://storage.{region}.rep.googleapis.com/{path}")
            }
            _ => format!("https://storage.googleapis.com/{path}"),
        }
    }
}

fn get_nonempty(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn get_required<'a>(value: &'a Option<String>, field: &str) -> Result<&'a str, String> {
    get_nonempty(value).ok_or_else(|| format!("Snowflake's response to PUT has no `{field}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selects_host_as_drivers_do() {
        for (mut fields, expected) in [
            (json!({ "locationType": "S3", "region": "eu-west-1" }), "b.s3.eu-west-1.amazonaws.com/p"),
            (json!({ "locationType": "S3", "region": "cn-north-1" }), "b.s3.cn-north-1.amazonaws.com.cn/p"),
            (json!({ "locationType": "S3", "endPoint": "s3-fips.amazonaws.com" }), "b.s3-fips.amazonaws.com/p"),
            (
                json!({ "locationType": "AZURE", "storageAccount": "a", "endPoint": "blob.core.usgovcloudapi.net" }),
                "a.blob.core.usgovcloudapi.net/b/p",
            ),
            (json!({ "locationType": "GCS", "endPoint": null }), "storage.googleapis.com/b/p"),
            (json!({ "locationType": "GCS", "useVirtualUrl": true }), "b.storage.googleapis.com/p"),
            (json!({ "locationType": "GCS", "region": "ME-CENTRAL2" }), "storage.me-central2.rep.googleapis.com/b/p"),
        ] {
            fields["location"] = "b/p/".into();
            let info: StageInfo = serde_json::from_value(fields).unwrap();
            assert_eq!(info.format_object_url("a.parquet"), format!("https://{expected}/a.parquet"));
        }
    }
}
