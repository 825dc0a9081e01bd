//! Generates `host.json` and the `function.json` of each trigger for the Azure Functions host.

use serde_json::{Value, json};

use super::archive::Member;
use super::spec::{Function, Timer};

pub fn generate_host_files(executable: &str, function: &Function) -> impl Iterator<Item = Member> {
    let documents = [("host.json".to_owned(), build_host_config(executable)), build_queue_trigger()];
    let documents = documents.into_iter().chain(function.timers.iter().map(build_timer_trigger));
    documents.map(|(name, document)| Member::new_file(name, format!("{document:#}")))
}

fn build_host_config(executable: &str) -> Value {
    json!({
        "version": "2.0",
        "customHandler": { "description": { "defaultExecutablePath": executable } },
        "extensionBundle": { "id": "Microsoft.Azure.Functions.ExtensionBundle", "version": "[4.0.0, 5.0.0)" },
        // This is one minute longer than SNOWCHUTE_TIMEOUT_SECS.
        "functionTimeout": "00:10:00",
        "extensions": {
            "queues": {
                // An instance processes up to batchSize + newBatchThreshold messages concurrently.
                "batchSize": 32,
                "newBatchThreshold": 32,
                // This is the retry delay, which defaults to zero.
                "visibilityTimeout": "00:02:00",
                "maxDequeueCount": 15,
                // Event Grid messages may be either unencoded or base64, so the function decodes them.
                "messageEncoding": "none",
            },
        },
        // Sampling could drop a log line that triggers an alert.
        "logging": { "applicationInsights": { "samplingSettings": { "isEnabled": false } } },
    })
}

fn build_queue_trigger() -> (String, Value) {
    let binding = json!({
        "direction": "in",
        "type": "queueTrigger",
        "name": "message",
        "queueName": "events",
        "connection": "AzureWebJobsStorage",
    });
    ("events/function.json".to_owned(), json!({ "bindings": [binding] }))
}

fn build_timer_trigger(timer: &Timer) -> (String, Value) {
    let suffix = timer.pipeline.as_ref().map(|pipeline| format!("-{pipeline}")).unwrap_or_default();
    let definition = json!({
        "bindings": [{ "direction": "in", "type": "timerTrigger", "name": "timer", "schedule": timer.cron }],
        // Queue triggers retry by redelivery, but timer triggers need a retry policy.
        "retry": { "strategy": "fixedDelay", "maxRetryCount": 3, "delayInterval": "00:01:00" },
    });
    (format!("timer{suffix}/function.json"), definition)
}
