# Tests the snowflake module, which is the same for every cloud.

variable "deployment" {
  type = any
}

variables {
  names             = var.deployment.snowflake
  workload_identity = { cloud = "gcp", subject = "1234" }
}

mock_provider "snowflake" {}

run "defaults" {
  module {
    source = "../modules/snowflake"
  }

  assert {
    condition     = length(snowflake_execute.kept_read_consistency) == 0
    error_message = "An account-wide setting must not change by default."
  }

  assert {
    condition = alltrue([
      snowflake_warehouse.this[0].warehouse_size == "XSMALL",
      snowflake_warehouse.this[0].generation == "1",
      snowflake_warehouse.this[0].auto_suspend == 60,
      snowflake_warehouse.this[0].resource_monitor == snowflake_resource_monitor.this[0].fully_qualified_name,
    ])
    error_message = "The warehouse must have the smallest size, auto-suspend and a resource monitor."
  }

  assert {
    condition = alltrue([
      snowflake_service_user.this.default_workload_identity[0].gcp[0].subject == "1234",
      snowflake_service_user.this.rsa_public_key == null,
      snowflake_service_user.this.transaction_abort_on_error,
      snowflake_service_user.this.autocommit,
      !snowflake_service_user.this.quoted_identifiers_ignore_case,
      snowflake_service_user.this.timestamp_input_format == "AUTO",
      snowflake_service_user.this.default_role == "LOADER",
    ])
    error_message = "The user must authenticate without a key, and override the account parameters that loads depend on."
  }

  assert {
    condition     = alltrue([for statement in concat(values(snowflake_execute.kept_schema), [snowflake_execute.kept_database]) : statement.revert == "SELECT 1"])
    error_message = "The database and the schemas must never be dropped."
  }

  assert {
    condition = alltrue([
      keys(snowflake_grant_privileges_to_account_role.kept_schema) == ["LANDED", "SNOWCHUTE", "WEB"],
      toset(snowflake_grant_privileges_to_account_role.kept_schema["WEB"].privileges) == toset(["USAGE", "CREATE TABLE"]),
      contains(snowflake_grant_privileges_to_account_role.kept_schema["SNOWCHUTE"].privileges, "CREATE PIPE"),
    ])
    error_message = "The role must be able to create tables in every schema, and pipes only in the ledger's schema."
  }
}

run "non_default_options" {
  module {
    source = "../modules/snowflake"
  }

  variables {
    existing_warehouse   = true
    set_read_consistency = true
    reader_roles         = ["analyst"]
    workload_identity    = { cloud = "aws", subject = "role", issuer = "issuer" }
  }

  assert {
    condition     = length(snowflake_warehouse.this) + length(snowflake_resource_monitor.this) == 0
    error_message = "An existing warehouse must only be granted, not managed."
  }

  assert {
    condition     = snowflake_execute.kept_read_consistency[0].execute == "ALTER ACCOUNT SET READ_CONSISTENCY_MODE = 'GLOBAL'"
    error_message = "set_read_consistency must set READ_CONSISTENCY_MODE."
  }

  assert {
    condition = alltrue([
      keys(snowflake_grant_privileges_to_account_role.kept_reader_future_tables) == ["LANDED", "WEB"],
      snowflake_grant_account_role.kept_reader["analyst"].parent_role_name == "ANALYST",
    ])
    error_message = "Reader roles must have access to the tables, but not to the ledgers."
  }

  assert {
    condition     = snowflake_service_user.this.default_workload_identity[0].aws[0].arn == "role" && snowflake_service_user.this.default_workload_identity[0].aws[0].issuer == "issuer"
    error_message = "An AWS workload identity must have a role and an issuer."
  }
}
