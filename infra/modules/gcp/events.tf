# Events use bucket notifications and push subscriptions, because Eventarc supports neither a long ack deadline nor dead
# letters.

data "google_storage_project_service_account" "this" {
  project = var.project
}

locals {
  watchers = module.deployment.watchers
}

resource "google_pubsub_topic" "events" {
  for_each = local.watchers

  project = local.project
  name    = each.value.name
}

resource "google_pubsub_topic_iam_member" "storage" {
  for_each = local.watchers

  topic  = google_pubsub_topic.events[each.key].id
  role   = "roles/pubsub.publisher"
  member = data.google_storage_project_service_account.this.member
}

# Each notification is added to the bucket's existing notifications.
resource "google_storage_notification" "watch" {
  for_each = module.deployment.watches

  bucket             = local.buckets[each.value.bucket]
  object_name_prefix = each.value.prefix
  event_types        = ["OBJECT_FINALIZE"]
  payload_format     = "JSON_API_V1"
  topic              = google_pubsub_topic.events[each.value.function].id

  # An event that reaches a topic with no subscription is dropped.
  depends_on = [google_pubsub_topic_iam_member.storage, google_pubsub_subscription.events]
}

resource "google_pubsub_subscription" "events" {
  for_each = local.watchers

  project              = local.project
  name                 = each.value.name
  topic                = google_pubsub_topic.events[each.key].id
  ack_deadline_seconds = local.timeout_secs

  push_config {
    push_endpoint = "${google_cloud_run_v2_service.function[each.key].uri}/"

    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = google_cloud_run_v2_service.function[each.key].uri
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  # A push that is rejected because every instance is busy counts as an attempt, so a burst needs many attempts.
  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead_letters.id
    max_delivery_attempts = 30
  }

  # By default a subscription is deleted after 31 days of inactivity.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}

resource "google_service_account_iam_member" "push_tokens" {
  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
}

resource "google_pubsub_topic" "dead_letters" {
  project = local.project
  name    = "${local.name}-dead-letters"
}

resource "google_pubsub_subscription" "dead_letters" {
  project = local.project
  name    = "${local.name}-dead-letters"
  topic   = google_pubsub_topic.dead_letters.id

  expiration_policy {
    ttl = ""
  }
}

resource "google_pubsub_topic_iam_member" "dead_letters" {
  topic  = google_pubsub_topic.dead_letters.id
  role   = "roles/pubsub.publisher"
  member = local.pubsub_agent
}

resource "google_pubsub_subscription_iam_member" "dead_letters" {
  for_each = local.watchers

  project      = local.project
  subscription = google_pubsub_subscription.events[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}
