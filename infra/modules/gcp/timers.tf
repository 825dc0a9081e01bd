resource "google_cloud_scheduler_job" "timer" {
  for_each = module.deployment.timers

  project   = local.project
  region    = var.region
  name      = "${local.name}-${each.key}"
  schedule  = each.value.cron
  time_zone = "Etc/UTC"

  # The defaults are three minutes and no retry.
  attempt_deadline = "${local.timeout_secs}s"

  retry_config {
    retry_count          = 3
    min_backoff_duration = "60s"
  }

  http_target {
    http_method = "POST"
    uri         = join("/", compact([google_cloud_run_v2_service.function[each.value.function].uri, "timer", each.value.pipeline]))

    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = google_cloud_run_v2_service.function[each.value.function].uri
    }
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}
