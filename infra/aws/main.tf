provider "aws" {
  region = var.region
}

module "aws" {
  source = "../modules/aws"

  deployment              = var.deployment
  package_dir             = var.package_dir
  alert_emails            = var.alert_emails
  name                    = var.name
  existing_buckets        = var.existing_buckets
  noncurrent_version_days = var.noncurrent_version_days
  max_instances           = var.max_instances
  network                 = var.network
}
