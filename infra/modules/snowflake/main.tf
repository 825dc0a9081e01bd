# Creates the databases, their schemas and the role that owns the tables. This uses SQL because the provider's
# resources fail if the object exists, and drop it with its tables on destroy.

locals {
  no_op_sql = "SELECT 1"

  database = "\"${var.names.database}\""
  role     = "\"${var.names.role}\""

  other_databases = { for name in keys(var.names.other_databases) : name => "\"${name}\"" }

  # A schema's key is its name in the default database, and DATABASE.SCHEMA in another. Each database has its ledgers.
  schemas = merge(
    { for schema in distinct(concat(var.names.schemas, [var.names.ledger_schema])) : schema => "${local.database}.\"${schema}\"" },
    [
      for name, schemas in var.names.other_databases : {
        for schema in distinct(concat(schemas, [var.names.ledger_schema])) :
        "${name}.${schema}" => "${local.other_databases[name]}.\"${schema}\""
      }
    ]...
  )
}

resource "snowflake_execute" "kept_database" {
  execute = "CREATE DATABASE IF NOT EXISTS ${local.database}"
  revert  = local.no_op_sql
}

resource "snowflake_execute" "kept_other_database" {
  for_each = local.other_databases

  execute = "CREATE DATABASE IF NOT EXISTS ${each.value}"
  revert  = local.no_op_sql
}

resource "snowflake_execute" "kept_schema" {
  for_each = local.schemas

  execute = "CREATE SCHEMA IF NOT EXISTS ${each.value}"
  revert  = local.no_op_sql

  depends_on = [snowflake_execute.kept_database, snowflake_execute.kept_other_database]
}

# Dropping the role would transfer its tables to the dropping role, and a later deployment could not write to them.
resource "snowflake_execute" "kept_role" {
  execute = "CREATE ROLE IF NOT EXISTS ${local.role}"
  revert  = local.no_op_sql
}

resource "snowflake_grant_account_role" "kept_sysadmin" {
  role_name        = local.role
  parent_role_name = "SYSADMIN"

  depends_on = [snowflake_execute.kept_role]
}

resource "snowflake_grant_privileges_to_account_role" "kept_database" {
  account_role_name = local.role
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "DATABASE"
    object_name = local.database
  }

  depends_on = [snowflake_execute.kept_role, snowflake_execute.kept_database]
}

resource "snowflake_grant_privileges_to_account_role" "kept_other_database" {
  for_each = local.other_databases

  account_role_name = local.role
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "DATABASE"
    object_name = each.value
  }

  depends_on = [snowflake_execute.kept_role, snowflake_execute.kept_other_database]
}

resource "snowflake_grant_privileges_to_account_role" "kept_schema" {
  for_each = local.schemas

  account_role_name = local.role
  privileges = concat(
    ["USAGE", "CREATE TABLE"],
    each.key == var.names.ledger_schema ? ["CREATE FILE FORMAT", "CREATE PIPE"] : [],
  )

  on_schema {
    schema_name = each.value
  }

  depends_on = [snowflake_execute.kept_role, snowflake_execute.kept_schema]
}
