provider "google" {
  project = var.project
  region  = var.region

  # With a user's credentials, some APIs reject a request that names no quota project.
  user_project_override = true
  billing_project       = var.project
}

module "gcp" {
  source = "../modules/gcp"

  deployment              = var.deployment
  package_dir             = var.package_dir
  alert_emails            = var.alert_emails
  name                    = var.name
  existing_buckets        = var.existing_buckets
  noncurrent_version_days = var.noncurrent_version_days
  max_instances           = var.max_instances
  project                 = var.project
  region                  = var.region
  network                 = var.network
  base_image              = var.base_image
}
