//! Invokes each deployed function through a storage event, and waits for its response in the work bucket.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use snowchute_config::SecretName;
use snowchute_core::storage::{Bucket, CloudSettings};
use snowchute_core::{Clock, Cloud, Error, Result, generate_unique_suffix};
use snowchute_host::smoke_test::{SmokeTestKeys, SmokeTestRequest, SmokeTestResponse, hash_config};
use tokio::time::{Instant, sleep, timeout_at};

use super::spec::{Function, Spec};
use super::terraform::Outputs;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A request is repeated because new notifications, grants and code take minutes to take effect.
const REQUEST_INTERVAL: Duration = Duration::from_secs(20);
const VERSION: &str = env!("CARGO_PKG_VERSION");
const NO_RESPONSE: &str = "no response. Either the function does not start, its storage events do not reach it, or it \
                           cannot write to the work bucket: check its logs";

/// Fails unless every function passes its checks within `timeout`, with this version and with `config_text`. Returns
/// the names of the secrets that have no value yet.
pub async fn run_smoke_test(
    cloud: Cloud,
    spec: &Spec,
    config_text: &str,
    outputs: &Outputs,
    timeout: Duration,
) -> Result<BTreeSet<String>> {
    print_line!("\nSmoke test: invoking each function, and waiting up to {} s for it.", timeout.as_secs());
    let settings = CloudSettings::new(outputs.build_environment(), spec.azure_account.as_deref(), &Clock::default());
    let test = SmokeTest {
        work_bucket: Bucket::from_location(&spec.work.to_location(cloud), &settings)?,
        id: generate_unique_suffix(),
        config_hash: hash_config(config_text),
        deadline: Instant::now() + timeout,
    };
    let tests = spec.functions.iter().map(|(name, function)| test.test_function(name, build_request(cloud, function)));
    let (mut unset_secrets, mut failures) = (BTreeSet::new(), String::new());
    for (name, result) in spec.functions.keys().zip(join_all(tests).await) {
        match result {
            Ok(response) => unset_secrets.extend(response.unset_secrets),
            Err(reason) => failures += &format!("\n  {name}: {reason}"),
        }
    }
    match failures.is_empty() {
        true => Ok(unset_secrets),
        false => Err(Error::Retryable(format!("the plan was applied, but the smoke test failed:{failures}"))),
    }
}

fn build_request(cloud: Cloud, function: &Function) -> SmokeTestRequest {
    SmokeTestRequest {
        locations: function.read.iter().map(|location| location.to_location(cloud).to_string()).collect(),
        secrets: function.secrets.keys().map(|name| SecretName { secret: name.clone() }).collect(),
    }
}

struct SmokeTest {
    work_bucket: Bucket,
    /// Distinguishes this run's responses from earlier ones.
    id: String,
    config_hash: String,
    deadline: Instant,
}

impl SmokeTest {
    /// Returns the first passing response of `function`, or the last reason for a failure at the deadline.
    async fn test_function(&self, function: &str, request: SmokeTestRequest) -> Result<SmokeTestResponse, String> {
        let keys = SmokeTestKeys { function };
        let mut last_reason = NO_RESPONSE.to_owned();
        let polling = async {
            let mut next_request_time = Instant::now();
            loop {
                let reason = match self.poll_response(&keys, &request, &mut next_request_time).await {
                    Ok(Some(response)) => match self.describe_failure(&response) {
                        None => return response,
                        reason => reason,
                    },
                    Ok(None) => None,
                    Err(error) => Some(format!("your own identity must be able to write to the work bucket: {error}")),
                };
                if let Some(reason) = reason.filter(|reason| *reason != last_reason) {
                    print_line!("  {function}: retrying: {reason}");
                    last_reason = reason;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let result = timeout_at(self.deadline, polling).await;
        if result.is_ok() {
            print_line!("  {function}: ok");
        }
        if let Err(error) = self.work_bucket.delete_prefix(&keys.format_prefix()).await {
            eprint_line!("warning: {error}");
        }
        result.map_err(|_| last_reason)
    }

    /// Writes the request if `next_request_time` has passed, and then reads the latest response.
    async fn poll_response(
        &self,
        keys: &SmokeTestKeys<'_>,
        request: &SmokeTestRequest,
        next_request_time: &mut Instant,
    ) -> Result<Option<SmokeTestResponse>> {
        if Instant::now() >= *next_request_time {
            *next_request_time = Instant::now() + REQUEST_INTERVAL;
            self.work_bucket.put_json(&keys.format_request_key(&self.id), request).await?;
        }
        self.work_bucket.get_json(&keys.format_response_key(&self.id)).await
    }

    fn describe_failure(&self, response: &SmokeTestResponse) -> Option<String> {
        if response.version != VERSION {
            Some(format!("it runs version {} instead of {VERSION}", response.version))
        } else if response.config_hash != self.config_hash {
            Some("it runs another config than the one that was packaged".to_owned())
        } else {
            (!response.failures.is_empty()).then(|| response.failures.join("; "))
        }
    }
}
