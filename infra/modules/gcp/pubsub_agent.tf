# Google creates Pub/Sub's service agent only at first use, and rejects a grant to an agent that does not exist.
resource "google_workload_identity_service_agent" "kept_pubsub" {
  parent = "projects/${data.google_project.this.number}/locations/global/serviceProducers/pubsub.googleapis.com"

  depends_on = [google_project_service.kept]
}

# An agent that is created on request does not get its default role. Every topic in the project shares this grant.
resource "google_project_iam_member" "kept_pubsub_agent" {
  project = var.project
  role    = "roles/pubsub.serviceAgent"
  member  = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"

  depends_on = [google_workload_identity_service_agent.kept_pubsub]
}

locals {
  # This references the grant, so that every use depends on the agent's creation.
  pubsub_agent = google_project_iam_member.kept_pubsub_agent.member
}
