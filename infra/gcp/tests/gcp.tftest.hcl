# tests/infra/test_terraform.py runs this on the packages of the sample full.toml.

variable "deployment" {
  type = any
}

variables {
  alert_emails = ["team@example.com"]
  project      = "acme"
  region       = "europe-west1"
}

mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      member = "serviceAccount:a@acme.iam.gserviceaccount.com"
      email  = "a@acme.iam.gserviceaccount.com"
      name   = "projects/acme/serviceAccounts/a@acme.iam.gserviceaccount.com"
    }
  }

  mock_resource "google_cloud_run_v2_service" {
    defaults = {
      uri = "https://service.run.app"
    }
  }

  mock_resource "google_pubsub_topic" {
    defaults = {
      id = "projects/acme/topics/topic"
    }
  }

  mock_data "google_project" {
    defaults = {
      number = "42"
    }
  }

  mock_data "google_storage_project_service_account" {
    defaults = {
      member = "serviceAccount:storage@example.com"
    }
  }
}

mock_provider "snowflake" {
  mock_resource "snowflake_storage_integration_gcs" {
    defaults = {
      describe_output = [{ service_account = "reader@example.com" }]
    }
  }

  mock_resource "snowflake_notification_integration" {
    defaults = {
      gcp_pubsub_service_account = "snowpipe@example.com"
    }
  }
}

run "existing_buckets_and_unused_functions_are_not_managed" {
  command = plan

  module {
    source = "../modules/gcp"
  }

  variables {
    deployment              = merge(var.deployment, { functions = { zip-extract = var.deployment.functions.zip-extract } })
    existing_buckets        = ["acme-landing"]
    noncurrent_version_days = 0
    network                 = { network = "n", subnetwork = "s" }
  }

  assert {
    condition     = keys(google_storage_bucket.kept) == ["acme-unzipped", "acme-work"]
    error_message = "An existing bucket was created."
  }

  assert {
    condition     = length(google_storage_bucket.kept["acme-unzipped"].lifecycle_rule) == 1
    error_message = "noncurrent_version_days = 0 must add no expiry rule."
  }

  assert {
    condition     = keys(google_cloud_run_v2_service.function) == ["zip-extract"]
    error_message = "An unused function was deployed."
  }

  assert {
    condition     = google_cloud_run_v2_service.function["zip-extract"].template[0].vpc_access[0].egress == "ALL_TRAFFIC"
    error_message = "All egress traffic must use the network."
  }
}

run "functions" {
  module {
    source = "../modules/gcp"
  }

  assert {
    condition = alltrue([
      for service in google_cloud_run_v2_service.function :
      service.ingress == "INGRESS_TRAFFIC_INTERNAL_ONLY"
      && service.template[0].containers[0].resources[0].cpu_idle
      && service.template[0].scaling[0].max_instance_count == 8
      && service.template[0].max_instance_request_concurrency == 64
    ])
    error_message = "Each service must be internal, cost nothing when idle, and limit its instances."
  }

  assert {
    condition = { for env in google_cloud_run_v2_service.function["object-created"].template[0].containers[0].env : env.name => env.value } == {
      GOOGLE_CLOUD_PROJECT   = "acme"
      SNOWCHUTE_ENV          = "gcp"
      SNOWCHUTE_SECRETS      = "gcp://acme/snowchute-gcp-"
      SNOWCHUTE_TIMEOUT_SECS = "540"
    }
    error_message = "The environment variables differ from those that the binaries read."
  }

  assert {
    condition = toset([for n in google_storage_notification.watch : "${n.bucket}/${n.object_name_prefix}"]) == toset([
      "acme-landing/in/",
      "acme-work/manifests/",
      "acme-work/smoke-tests/object-created/requests/",
      "acme-work/smoke-tests/scheduled-fetch/requests/",
      "acme-work/smoke-tests/zip-extract/requests/",
    ])
    error_message = "The watched prefixes differ from those of the deployment."
  }

  assert {
    condition = alltrue([
      for key in ["object-created", "zip-extract"] :
      google_pubsub_subscription.events[key].ack_deadline_seconds == 600
      && google_pubsub_subscription.events[key].retry_policy[0].minimum_backoff == "10s"
      && google_pubsub_subscription.events[key].dead_letter_policy[0].max_delivery_attempts == 30
      && google_pubsub_subscription.events[key].expiration_policy[0].ttl == ""
      && google_pubsub_subscription.events[key].push_config[0].push_endpoint == "https://service.run.app/"
      && google_pubsub_subscription_iam_member.dead_letters[key].member == "serviceAccount:service-42@gcp-sa-pubsub.iam.gserviceaccount.com"
    ])
    error_message = "A subscription must have the maximum ack deadline, a retry delay, a dead-letter topic and no expiry."
  }

  assert {
    condition = alltrue([
      google_cloud_scheduler_job.timer["load"].http_target[0].uri == "https://service.run.app/timer",
      google_cloud_scheduler_job.timer["fetch-rates"].http_target[0].uri == "https://service.run.app/timer/rates",
      google_cloud_scheduler_job.timer["fetch-rates"].http_target[0].oidc_token[0].audience == "https://service.run.app",
      google_cloud_scheduler_job.timer["fetch-rates"].schedule == "0 6 * * 1",
    ])
    error_message = "A timer has the wrong route, schedule or audience."
  }

  assert {
    condition = alltrue([
      [for grant in google_storage_bucket_iam_member.objects : grant.role if grant.bucket == "acme-landing"] == ["roles/storage.objectViewer", "roles/storage.objectViewer"],
      flatten(regexall("objects/(\\w+)/", google_storage_bucket_iam_member.objects["scheduled-fetch:write:acme-work"].condition[0].expression)) == ["fetches", "manifests", "responses"],
    ])
    error_message = "The landing bucket must be read-only, and scheduled-fetch may write only to its own prefixes."
  }

  assert {
    condition = flatten([
      for bucket in google_storage_bucket.kept : [
        for rule in bucket.lifecycle_rule : "${bucket.name}/${one(one(rule.condition).matches_prefix)}" if one(rule.action).type == "Delete" && one(rule.condition).with_state != "ARCHIVED"
      ]
    ]) == ["acme-work/staging/"]
    error_message = "Of the live objects, only transaction staging may expire."
  }

  assert {
    condition = flatten([
      for bucket in google_storage_bucket.kept : [
        for rule in bucket.lifecycle_rule : "${bucket.name}:${one(rule.condition).days_since_noncurrent_time}" if one(rule.condition).with_state == "ARCHIVED"
      ]
    ]) == ["acme-landing:30", "acme-unzipped:30"]
    error_message = "Each versioned bucket must expire its noncurrent versions."
  }

  assert {
    condition = alltrue([
      keys(google_storage_bucket_iam_member.multipart_upload) == ["scheduled-fetch:write:acme-work", "zip-extract:write:acme-work"],
      alltrue([for permission in google_project_iam_custom_role.kept_multipart_upload.permissions : startswith(permission, "storage.multipartUploads.")]),
    ])
    error_message = "A writer with a prefix condition needs the multipart permissions, and no other, without the condition."
  }

  assert {
    condition     = google_secret_manager_secret_iam_member.write_back["scheduled-fetch:refresh_token"].role == "roles/secretmanager.secretVersionManager"
    error_message = "A function that rotates a token must be able to destroy the old versions."
  }

  assert {
    condition = alltrue([
      for policy in google_monitoring_alert_policy.heartbeat :
      endswith(policy.conditions[0].condition_prometheus_query_language[0].query, "[3h])) or vector(0)) == 0") && length(policy.notification_channels) == 1
    ])
    error_message = "The heartbeat alert must also fire when the metric has no data."
  }

  assert {
    condition = alltrue([
      for job in google_cloud_scheduler_job.timer :
      strcontains(google_monitoring_alert_policy.timer_failures.conditions[0].condition_matched_log[0].filter, "\"${job.name}\"")
    ])
    error_message = "The timer alert must cover every job."
  }

  assert {
    condition = alltrue([
      keys(google_secret_manager_secret_iam_member.read) == ["scheduled-fetch:refresh_token", "zip-extract:zip_password"],
      keys(google_secret_manager_secret_iam_member.write_back) == ["scheduled-fetch:refresh_token"],
    ])
    error_message = "Each secret must be accessible only to its function, and only a refresh token may be writable."
  }

  assert {
    condition = alltrue([
      for event in ["load_refused", "schema_drift", "fetch_failed", "overdue", "sweep_failed"] :
      endswith(google_monitoring_alert_policy.event[event].conditions[0].condition_matched_log[0].filter, "jsonPayload.event=\"${event}\"")
      && length(google_monitoring_alert_policy.event[event].notification_channels) == 1
    ])
    error_message = "Each log event in alert_events must have an alert."
  }
}

run "stage" {
  module {
    source = "../modules/snowflake-gcp"
  }

  variables {
    cloud      = run.functions.for_snowflake
    names      = var.deployment.snowflake
    stage_home = { database = "RAW", schema = "SNOWCHUTE", role = "LOADER" }
  }

  assert {
    condition     = snowflake_stage_external_gcs.kept.url == "gcs://acme-work/"
    error_message = "The stage URL must be the work prefix, with a trailing slash."
  }

  assert {
    condition = alltrue([
      google_storage_bucket_iam_member.read.member == "serviceAccount:reader@example.com",
      flatten(regexall("objects/(\\w+)/", google_storage_bucket_iam_member.read.condition[0].expression)) == ["staging", "pipes"],
    ])
    error_message = "Snowflake must be able to read only staged files."
  }

  assert {
    condition = alltrue([
      google_storage_notification.ready[0].object_name_prefix == "pipes/v1/ready/",
      snowflake_notification_integration.kept[0].gcp_pubsub_subscription_name == google_pubsub_subscription.kept[0].id,
      google_pubsub_subscription_iam_member.snowpipe[0].member == "serviceAccount:snowpipe@example.com",
    ])
    error_message = "Snowpipe must be notified of published files under its own identity."
  }
}

run "root" {
  assert {
    condition     = length(output.secret_commands) == 2
    error_message = "Each secret must have an entry in secret_commands."
  }
}

run "webhook_replaces_email" {
  command = plan

  module {
    source = "../modules/gcp"
  }

  variables {
    alert_emails = []
    deployment   = merge(var.deployment, { has_alert_webhook = true })
  }

  assert {
    condition     = length(google_monitoring_notification_channel.email) == 0
    error_message = "No address may be subscribed."
  }
}

run "rejects_alerts_without_a_recipient" {
  command = plan

  module {
    source = "../modules/gcp"
  }

  variables {
    alert_emails = []
  }

  expect_failures = [var.alert_emails]
}
