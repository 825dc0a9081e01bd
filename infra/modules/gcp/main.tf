module "deployment" {
  source = "../deployment"

  cloud         = "gcp"
  deployment    = var.deployment
  name          = var.name
  max_instances = var.max_instances
}

data "google_project" "this" {
  project_id = var.project
}

resource "google_project_service" "kept" {
  for_each = toset([
    "artifactregistry", "cloudscheduler", "iam", "logging", "monitoring", "pubsub", "run", "secretmanager",
    "workloadidentity",
  ])

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

locals {
  name      = module.deployment.name
  functions = module.deployment.functions

  # This references the service resources, so that every use of the project depends on its APIs being enabled.
  project = one(distinct([for service in google_project_service.kept : service.project]))

  # Pub/Sub's maximum ack deadline is 10 minutes. The functions stop one minute earlier, to respond before it.
  timeout_secs = 600
}
