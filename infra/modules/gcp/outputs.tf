output "secret_stores" {
  description = "For each secret, the SNOWCHUTE_SECRETS of each function that reads it. `snowchute secret set` writes to them."
  value       = { for secret in module.deployment.secret_access : secret.name => local.environment.SNOWCHUTE_SECRETS... }
}

output "secret_commands" {
  description = "For each secret, the command that sets it from the file value.txt."
  value = [
    for secret in google_secret_manager_secret.kept :
    "gcloud secrets versions add ${secret.secret_id} --project ${var.project} --data-file value.txt"
  ]
}

output "loader_identity" {
  description = "The identity of object-created, for the `snowflake` module."
  value       = { cloud = "gcp", subject = try(google_service_account.function["object-created"].unique_id, null) }
}

output "for_snowflake" {
  description = "The input of the `snowflake-gcp` module."
  value = {
    name          = local.name
    work          = merge(module.deployment.work, { bucket = local.buckets[module.deployment.work.bucket] })
    project       = local.project
    storage_agent = data.google_storage_project_service_account.this.member
  }
}
