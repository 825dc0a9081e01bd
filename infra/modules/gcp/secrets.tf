# Secrets are created empty. Their values are set outside Terraform, so that the state contains none.
resource "google_secret_manager_secret" "kept" {
  for_each = toset([for secret in module.deployment.secret_access : secret.id])

  project   = local.project
  secret_id = each.key

  replication {
    user_managed {
      replicas {
        location = var.region
      }
    }
  }
}

resource "google_secret_manager_secret_iam_member" "read" {
  for_each = module.deployment.secret_access

  secret_id = google_secret_manager_secret.kept[each.value.id].id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.function[each.value.function].member
}

# Adds a version for each rotated token, and destroys the older ones, since each version is billed.
resource "google_secret_manager_secret_iam_member" "write_back" {
  for_each = { for key, secret in module.deployment.secret_access : key => secret if secret.written_back }

  secret_id = google_secret_manager_secret.kept[each.value.id].id
  role      = "roles/secretmanager.secretVersionManager"
  member    = google_service_account.function[each.value.function].member
}
