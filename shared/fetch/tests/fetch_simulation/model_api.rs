//! A model API whose records have tied and skewed timestamps, and change while its pages are fetched.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::http::{StatusCode, Uri};
use chrono::{DateTime, FixedOffset};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// 2024-01-01T00:00:00Z, the config's `start`.
pub const START_TIME: i64 = 1_704_067_200;
pub const SHOPS: [&str; 2] = ["a", "b"];

#[derive(Clone, Copy, Debug, Default)]
pub struct ApiOptions {
    pub is_since_inclusive: bool,
    /// If false, times are RFC 3339 strings with the offset -08:00.
    pub has_unix_times: bool,
    /// Without ids, distinct records can be equal.
    pub has_ids: bool,
    pub updates_records: bool,
    /// If true, a new record shifts the other records to later pages.
    pub pages_by_offset: bool,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub shop: &'static str,
    pub time: i64,
    pub value: u32,
}

/// Suspends one request, after its response is computed.
pub struct Suspension {
    pub skipped_request_count: u32,
    pub reached: oneshot::Sender<()>,
    pub released: oneshot::Receiver<()>,
}

#[derive(Default)]
pub struct ModelApi {
    pub options: ApiOptions,
    pub random: fastrand::Rng,
    pub clock: i64,
    /// A record's id is its index.
    pub records: Vec<Record>,
    pub injects_faults: bool,
    pub suspension: Option<Suspension>,
}

impl ModelApi {
    /// Adds or updates a record. The clock often does not advance, so timestamps tie, and some timestamps are skewed
    /// into the future.
    pub fn write_record(&mut self) {
        self.clock += [0, 0, 1, 20][self.random.usize(..4)];
        let skew = [0, 0, 0, 0, 0, 30, 30, 2_400_000_000][self.random.usize(..8)];
        let (time, index) = (self.clock + skew, self.random.usize(..=2 * self.records.len()));
        // At most two records are equal, since two equal pages are an error.
        let value = self.records.len() as u32 / 2;
        match self.records.get_mut(index).filter(|_| self.options.updates_records) {
            Some(record) => (record.time, record.value) = (time, record.value + 2),
            None => self.records.push(Record { shop: SHOPS[self.random.usize(..2)], time, value }),
        }
    }

    pub fn format_time(&self, time: i64) -> serde_json::Value {
        let local = DateTime::from_timestamp(time, 0).unwrap().with_timezone(&FixedOffset::west_opt(8 * 3600).unwrap());
        if self.options.has_unix_times { time.into() } else { local.to_rfc3339().into() }
    }

    fn build_response(&mut self, query: &HashMap<String, String>) -> (StatusCode, String) {
        match if self.injects_faults { self.random.u32(..24) } else { u32::MAX } {
            0 => return (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
            1 => return (StatusCode::OK, json!({ "errors": ["timeout"], "data": [] }).to_string()),
            2 => return (StatusCode::OK, r#"{"data": [{"value": 1"#.to_owned()),
            3..10 => self.write_record(),
            _ => {}
        }
        let parse_text = |_| DateTime::parse_from_rfc3339(&query["since"]).unwrap().timestamp();
        let min_time = query["since"].parse().unwrap_or_else(parse_text) + i64::from(!self.options.is_since_inclusive);
        let is_selected = |(_, record): &(usize, &Record)| {
            record.time >= min_time && query.get("shop").is_none_or(|shop| shop == record.shop)
        };
        let mut selected: Vec<_> = self.records.iter().enumerate().filter(is_selected).collect();
        let (position, limit) =
            (query.get("cursor").map_or(0, |text| text.parse().unwrap()), query["limit"].parse().unwrap());
        let next = if self.options.pages_by_offset {
            selected = selected.into_iter().rev().skip(position).collect();
            (selected.len() > limit).then_some(position + limit)
        } else {
            selected.retain(|(id, _)| *id >= position);
            selected.get(limit).map(|(id, _)| *id)
        };
        let to_json = |(id, record): &(usize, &Record)| {
            let id = self.options.has_ids.then_some(*id);
            json!({ "id": id, "updated": self.format_time(record.time), "value": record.value })
        };
        let data: Vec<_> = selected.iter().take(limit).map(to_json).collect();
        (StatusCode::OK, json!({ "remaining": selected.len(), "data": data, "next": next }).to_string())
    }
}

pub struct ApiServer {
    pub url: String,
    model: Arc<Mutex<ModelApi>>,
}

impl ApiServer {
    pub async fn start_server() -> Self {
        let model = Arc::<Mutex<ModelApi>>::default();
        let shared_model = model.clone();
        let handle_request = async move |uri: Uri| {
            let query = url::form_urlencoded::parse(uri.query().unwrap().as_bytes()).into_owned().collect();
            let ((status, body), clock, suspension) = {
                let mut model = shared_model.lock().unwrap();
                let suspension = model.suspension.take_if(|suspension| suspension.skipped_request_count == 0);
                model.suspension.iter_mut().for_each(|suspension| suspension.skipped_request_count -= 1);
                (model.build_response(&query), model.clock, suspension)
            };
            if let Some(Suspension { reached, released, .. }) = suspension {
                reached.send(()).unwrap();
                released.await.unwrap();
            }
            (status, [("date", DateTime::from_timestamp(clock, 0).unwrap().to_rfc2822())], body)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handle_request)).into_future());
        Self { url, model }
    }

    pub fn lock_model(&self) -> MutexGuard<'_, ModelApi> {
        self.model.lock().unwrap()
    }
}
