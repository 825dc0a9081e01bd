//! Cloud Run, invoked by Pub/Sub, Eventarc and Cloud Scheduler. The platform's IAM authenticates the caller.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::http::HeaderMap;
use chrono::{DateTime, Utc};
use snowchute_core::Result;
use tracing::Span;

use super::server::{Protocol, get_header};
use crate::environment::Environment;
use crate::events::{DecodedEvent, google, is_future_time};

pub struct CloudRun {
    address: SocketAddr,
    project: Option<String>,
}

impl CloudRun {
    pub fn new(environment: &Environment) -> Result<Self> {
        let ip =
            environment.parse_variable("SNOWCHUTE_BIND", "an IP address")?.unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED));
        let port = environment.parse_variable("PORT", "a port number")?.unwrap_or(8080);
        Ok(Self {
            address: (ip, port).into(),
            project: environment.get_variable("GOOGLE_CLOUD_PROJECT").map(str::to_owned),
        })
    }
}

impl Protocol for CloudRun {
    fn get_listen_address(&self) -> SocketAddr {
        self.address
    }

    fn create_span(&self, headers: &HeaderMap) -> Span {
        let cloud_trace_id =
            get_header(headers, "x-cloud-trace-context").and_then(|context| context.split(['/', ';']).next());
        let id = cloud_trace_id.or_else(|| get_header(headers, "traceparent")?.split('-').nth(1));
        let trace = self.project.as_ref().zip(id).map(|(project, id)| format!("projects/{project}/traces/{id}"));
        tracing::info_span!("call", "logging.googleapis.com/trace" = trace)
    }

    fn decode_request(
        &self,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
        now: DateTime<Utc>,
    ) -> serde_json::Result<Vec<DecodedEvent>> {
        let time = get_header(headers, "x-cloudscheduler-scheduletime").filter(|time| !is_future_time(time, now));
        let build_timer = |pipeline| Ok(vec![DecodedEvent::from_timer(pipeline, time)]);
        match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["timer"] => build_timer(None),
            ["timer", pipeline] => build_timer(Some(pipeline)),
            _ => google::decode_request(get_header(headers, "ce-type"), body),
        }
    }
}
