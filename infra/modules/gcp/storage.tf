#trivy:ignore:GCP-0066 Google's own keys encrypt it; use an existing bucket for a customer-managed key.
#trivy:ignore:GCP-0077 Access logs need a destination bucket that the user chooses.
resource "google_storage_bucket" "kept" {
  for_each = setsubtract(module.deployment.buckets, var.existing_buckets)

  project                     = var.project
  name                        = each.key
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # Versioning allows an overwritten file to be restored, and a running load to read its generation.
  versioning {
    enabled = each.key != module.deployment.work.bucket
  }

  lifecycle_rule {
    action {
      type = "AbortIncompleteMultipartUpload"
    }
    condition {
      age = module.deployment.work.staging_days
    }
  }

  dynamic "lifecycle_rule" {
    for_each = each.key == module.deployment.work.bucket ? [module.deployment.work] : []
    content {
      action {
        type = "Delete"
      }
      condition {
        age            = lifecycle_rule.value.staging_days
        matches_prefix = [lifecycle_rule.value.staging]
      }
    }
  }

  dynamic "lifecycle_rule" {
    for_each = each.key != module.deployment.work.bucket && var.noncurrent_version_days > 0 ? [1] : []
    content {
      action {
        type = "Delete"
      }
      condition {
        with_state                 = "ARCHIVED"
        days_since_noncurrent_time = var.noncurrent_version_days
      }
    }
  }

  lifecycle {
    prevent_destroy = true
  }
}

locals {
  # These names reference the resource of each new bucket, so that every use depends on its creation.
  buckets = { for name in module.deployment.buckets : name => try(google_storage_bucket.kept[name].name, name) }
}
