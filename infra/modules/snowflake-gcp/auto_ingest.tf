# Notifies Snowpipe of published files. A pipe is bound to its integration, so both it and its subscription are kept.

locals {
  auto_ingest = var.names.auto_ingest ? 1 : 0
}

resource "google_pubsub_topic" "kept" {
  count = local.auto_ingest

  project = var.cloud.project
  name    = "${var.cloud.name}-pipes"
}

resource "google_pubsub_topic_iam_member" "storage" {
  count = local.auto_ingest

  topic  = google_pubsub_topic.kept[0].id
  role   = "roles/pubsub.publisher"
  member = var.cloud.storage_agent
}

resource "google_storage_notification" "ready" {
  count = local.auto_ingest

  bucket             = local.work.bucket
  object_name_prefix = local.work.pipe_ready
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "JSON_API_V1"
  topic              = google_pubsub_topic.kept[0].id

  depends_on = [google_pubsub_topic_iam_member.storage]
}

resource "google_pubsub_subscription" "kept" {
  count = local.auto_ingest

  project = var.cloud.project
  name    = "${var.cloud.name}-pipes"
  topic   = google_pubsub_topic.kept[0].id

  expiration_policy {
    ttl = ""
  }
}

resource "snowflake_notification_integration" "kept" {
  count = local.auto_ingest

  name                         = var.names.notification_integration
  enabled                      = true
  notification_provider        = "GCP_PUBSUB"
  gcp_pubsub_subscription_name = google_pubsub_subscription.kept[0].id
}

resource "google_pubsub_subscription_iam_member" "snowpipe" {
  count = local.auto_ingest

  project      = var.cloud.project
  subscription = google_pubsub_subscription.kept[0].name
  role         = "roles/pubsub.subscriber"
  member       = "serviceAccount:${snowflake_notification_integration.kept[0].gcp_pubsub_service_account}"
}

# Kept because every integration of a Snowflake account may share this identity, and so this grant.
resource "google_project_iam_member" "kept_snowpipe" {
  count = local.auto_ingest

  project = var.cloud.project
  role    = "roles/monitoring.viewer"
  member  = "serviceAccount:${snowflake_notification_integration.kept[0].gcp_pubsub_service_account}"
}

resource "snowflake_grant_privileges_to_account_role" "integration" {
  count = local.auto_ingest

  account_role_name = var.stage_home.role
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "INTEGRATION"
    object_name = snowflake_notification_integration.kept[0].fully_qualified_name
  }

  # A pipe created before these grants never starts, so the role may use the integration only after them.
  depends_on = [google_pubsub_subscription_iam_member.snowpipe, google_project_iam_member.kept_snowpipe]
}
