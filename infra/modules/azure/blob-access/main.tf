# Grants an identity access to the blobs under `prefixes` in one container, and permission to list that container.

locals {
  blob_type = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"

  other_actions = join(" AND ", concat(
    ["!(ActionMatches{'${local.blob_type}/read'} AND NOT SubOperationMatches{'Blob.List'})"],
    [for action in ["write", "add/action", "delete", "move/action"] : "!(ActionMatches{'${local.blob_type}/${action}'})" if var.writer_role != null],
  ))
  allowed_paths        = join(" OR ", [for prefix in var.prefixes : "@Resource[${local.blob_type}:path] StringStartsWith '${prefix}'"])
  has_prefix_condition = !contains(var.prefixes, "")
}

resource "azurerm_role_assignment" "this" {
  scope                = "${var.account_id}/blobServices/default/containers/${var.container}"
  role_definition_id   = one(var.writer_role[*].id)
  role_definition_name = var.writer_role == null ? "Storage Blob Data Reader" : null
  principal_id         = var.principal_id
  principal_type       = "ServicePrincipal"
  condition            = local.has_prefix_condition ? "((${local.other_actions}) OR (${local.allowed_paths}))" : null
  condition_version    = local.has_prefix_condition ? "2.0" : null
}
