resource "snowflake_service_user" "this" {
  name              = var.names.user
  default_warehouse = var.names.warehouse
  network_policy    = var.network_policy

  # Snowpipe's REST API always acts in the default role.
  default_role                   = var.names.role
  default_secondary_roles_option = "NONE"

  # The SQL API rejects a session without autocommit, and no request can set it.
  autocommit = true

  # A commit sets these in its own session too. The defaults here cover requests of a single statement.
  quoted_identifiers_ignore_case = false
  timestamp_input_format         = "AUTO"
  transaction_abort_on_error     = true
  lock_timeout                   = 360
  statement_timeout_in_seconds   = 900

  default_workload_identity {
    dynamic "gcp" {
      for_each = var.workload_identity.cloud == "gcp" ? [1] : []
      content {
        subject = var.workload_identity.subject
      }
    }

    dynamic "azure" {
      for_each = var.workload_identity.cloud == "azure" ? [1] : []
      content {
        issuer  = var.workload_identity.issuer
        subject = var.workload_identity.subject
      }
    }

    dynamic "aws" {
      for_each = var.workload_identity.cloud == "aws" ? [1] : []
      content {
        issuer = var.workload_identity.issuer
        arn    = var.workload_identity.subject
      }
    }
  }
}

resource "snowflake_grant_account_role" "user" {
  role_name = local.role
  user_name = snowflake_service_user.this.name

  depends_on = [snowflake_execute.kept_role]
}
