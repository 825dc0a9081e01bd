# Allows Snowflake to read the staged files in Cloud Storage.

locals {
  work   = var.cloud.work
  url    = "gcs://${local.work.bucket}/${local.work.prefix}"
  reader = "serviceAccount:${snowflake_storage_integration_gcs.kept.describe_output[0].service_account}"
}

resource "snowflake_storage_integration_gcs" "kept" {
  name                      = upper(replace("${var.cloud.name}_gcs", "-", "_"))
  enabled                   = true
  storage_allowed_locations = [local.url]
}

# Listing is checked against the bucket, so it cannot share the condition below.
resource "google_storage_bucket_iam_member" "list" {
  bucket = local.work.bucket
  role   = "roles/storage.legacyBucketReader"
  member = local.reader
}

resource "google_storage_bucket_iam_member" "read" {
  bucket = local.work.bucket
  role   = "roles/storage.objectViewer"
  member = local.reader

  condition {
    title = "${var.cloud.name} staged files"
    expression = join(" || ", [
      for prefix in local.work.snowflake_reads :
      "resource.name.startsWith(\"projects/_/buckets/${local.work.bucket}/objects/${prefix}\")"
    ])
  }
}

# The stage and its integration are kept, because dropping a stage stops its pipes permanently.
resource "snowflake_stage_external_gcs" "kept" {
  name                = var.names.stage
  database            = var.stage_home.database
  schema              = var.stage_home.schema
  url                 = local.url
  storage_integration = snowflake_storage_integration_gcs.kept.name
}

resource "snowflake_grant_privileges_to_account_role" "kept_stage" {
  account_role_name = var.stage_home.role
  privileges        = ["USAGE"]

  on_schema_object {
    object_type = "STAGE"
    object_name = snowflake_stage_external_gcs.kept.fully_qualified_name
  }
}
