locals {
  secret_store = "aws://${module.deployment.secret_prefix}"
}

# Secrets are created empty. Their values are set outside Terraform, so that the state contains none.
#trivy:ignore:AWS-0098 The AWS-managed key suffices for secrets that stay in one account.
resource "aws_secretsmanager_secret" "kept" {
  for_each = toset([for secret in module.deployment.secret_access : secret.id])

  name = each.key
}
