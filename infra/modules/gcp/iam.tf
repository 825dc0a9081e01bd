resource "google_service_account" "function" {
  for_each = local.functions

  project      = local.project
  account_id   = "${local.name}-${each.value.short_name}"
  display_name = each.value.name
}

resource "google_storage_bucket_iam_member" "objects" {
  for_each = module.deployment.access

  bucket = local.buckets[each.value.bucket]
  role   = each.value.write ? "roles/storage.objectUser" : "roles/storage.objectViewer"
  member = google_service_account.function[each.value.function].member

  dynamic "condition" {
    for_each = contains(each.value.prefixes, "") ? [] : [1]
    content {
      title = "${local.name} prefixes"
      expression = join(" || ", [
        for prefix in each.value.prefixes :
        "resource.name.startsWith(\"projects/_/buckets/${each.value.bucket}/objects/${prefix}\")"
      ])
    }
  }
}

# Listing is checked against the bucket, so a grant that is limited to prefixes does not allow it.
resource "google_storage_bucket_iam_member" "list" {
  for_each = merge([
    for key, function in local.functions : {
      for bucket in function.buckets : "${key}:${bucket}" => { function = key, bucket = bucket }
    }
  ]...)

  bucket = local.buckets[each.value.bucket]
  role   = "roles/storage.legacyBucketReader"
  member = google_service_account.function[each.value.function].member
}

# Google does not document which resource name a condition sees for these permissions, so they are granted without one.
# Writing an object also needs storage.objects.create, which stays limited to the prefixes.
resource "google_project_iam_custom_role" "kept_multipart_upload" {
  project     = local.project
  role_id     = "${replace(local.name, "-", "_")}_multipart_upload"
  title       = "${local.name} multipart upload"
  permissions = ["storage.multipartUploads.abort", "storage.multipartUploads.create"]
}

resource "google_storage_bucket_iam_member" "multipart_upload" {
  for_each = { for key, access in module.deployment.access : key => access if access.write && !contains(access.prefixes, "") }

  bucket = local.buckets[each.value.bucket]
  role   = google_project_iam_custom_role.kept_multipart_upload.name
  member = google_service_account.function[each.value.function].member
}

# Pub/Sub and Cloud Scheduler invoke the services as this account, which has no other permission.
resource "google_service_account" "invoker" {
  project      = local.project
  account_id   = "${local.name}-invoke"
  display_name = "${local.name} events and timers"
}

resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = local.functions

  project  = local.project
  location = var.region
  name     = google_cloud_run_v2_service.function[each.key].name
  role     = "roles/run.invoker"
  member   = google_service_account.invoker.member
}
