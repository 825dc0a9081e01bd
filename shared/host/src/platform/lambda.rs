//! AWS Lambda, whose runtime API delivers one invocation at a time.

use futures::future::join_all;
use lambda_runtime::tower::util::MapFutureLayer;
use lambda_runtime::{Diagnostic, LambdaEvent, Runtime, service_fn};
use serde_json::{Value, json};
use snowchute_core::{Error, Result};
use tracing::Instrument;

use crate::dispatch::Dispatcher;
use crate::events::aws::{self, Invocation};

pub async fn serve_invocations(dispatcher: &Dispatcher) -> Result<()> {
    let service = service_fn(|event: LambdaEvent<Value>| {
        let span = tracing::info_span!("call", requestId = event.context.request_id);
        handle_invocation(dispatcher, event).instrument(span)
    });
    // This layer also wraps the POST of the response, so the process does not exit before it is sent.
    let tracking_layer = MapFutureLayer::new(|invocation| dispatcher.tasks.track_future(invocation));
    tracing::info!(event = "function_started", version = env!("CARGO_PKG_VERSION"), "waiting for Lambda invocations");
    tokio::select! {
        result = Runtime::new(service).layer(tracking_layer).run() => {
            result.map_err(|error| Error::from_source("the connection to Lambda's runtime API failed", error))
        }
        () = dispatcher.wait_for_shutdown() => Ok(()),
    }
}

async fn handle_invocation(dispatcher: &Dispatcher, event: LambdaEvent<Value>) -> Result<Value, Diagnostic> {
    let timeout = event.context.deadline().duration_since(dispatcher.clock.get_time().into()).unwrap_or_default();
    let deadline = &dispatcher.create_deadline(timeout);
    match aws::decode_invocation(&event.payload) {
        Invocation::Direct(events) => match dispatcher.dispatch_message(events, deadline).await {
            Ok(()) => Ok(json!({})),
            Err(error) => Err(Diagnostic { error_type: "CallFailed".to_owned(), error_message: error.to_string() }),
        },
        Invocation::Queue(messages) => {
            let failures = messages.into_iter().map(|(id, events)| async move {
                dispatcher.dispatch_message(events, deadline).await.is_err().then(|| json!({ "itemIdentifier": id }))
            });
            let failures: Vec<Value> = join_all(failures).await.into_iter().flatten().collect();
            Ok(json!({ "batchItemFailures": failures }))
        }
    }
}
