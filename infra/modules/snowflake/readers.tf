# Readers receive a dedicated role, so that removing a reader revokes none of its earlier privileges. The role exists
# only if reader_roles is set, because future grants on a schema override those on its database.

locals {
  has_readers = length(var.reader_roles) > 0
  table_schemas = flatten([
    var.names.schemas, [for name, schemas in var.names.other_databases : formatlist("${name}.%s", schemas)],
  ])
  reader_schemas = { for schema in distinct(local.table_schemas) : schema => local.schemas[schema] if local.has_readers }
}

resource "snowflake_account_role" "kept_reader" {
  count = local.has_readers ? 1 : 0

  name = "${var.names.role}_READER"
}

resource "snowflake_grant_account_role" "kept_reader" {
  for_each = var.reader_roles

  role_name        = snowflake_account_role.kept_reader[0].name
  parent_role_name = upper(each.key)
}

resource "snowflake_grant_privileges_to_account_role" "kept_reader_database" {
  count = local.has_readers ? 1 : 0

  account_role_name = snowflake_account_role.kept_reader[0].name
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "DATABASE"
    object_name = local.database
  }

  depends_on = [snowflake_execute.kept_database]
}

resource "snowflake_grant_privileges_to_account_role" "kept_reader_other_database" {
  for_each = { for name, quoted in local.other_databases : name => quoted if local.has_readers }

  account_role_name = snowflake_account_role.kept_reader[0].name
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "DATABASE"
    object_name = each.value
  }

  depends_on = [snowflake_execute.kept_other_database]
}

resource "snowflake_grant_privileges_to_account_role" "kept_reader_schema" {
  for_each = local.reader_schemas

  account_role_name = snowflake_account_role.kept_reader[0].name
  privileges        = ["USAGE"]

  on_schema {
    schema_name = each.value
  }

  depends_on = [snowflake_execute.kept_schema]
}

resource "snowflake_grant_privileges_to_account_role" "kept_reader_future_tables" {
  for_each = local.reader_schemas

  account_role_name = snowflake_account_role.kept_reader[0].name
  privileges        = ["SELECT"]

  on_schema_object {
    future {
      object_type_plural = "TABLES"
      in_schema          = each.value
    }
  }

  depends_on = [snowflake_execute.kept_schema]
}

resource "snowflake_grant_privileges_to_account_role" "kept_reader_tables" {
  for_each = local.reader_schemas

  account_role_name = snowflake_account_role.kept_reader[0].name
  privileges        = ["SELECT"]

  on_schema_object {
    all {
      object_type_plural = "TABLES"
      in_schema          = each.value
    }
  }

  # This order covers a table that is created between the two grants.
  depends_on = [snowflake_grant_privileges_to_account_role.kept_reader_future_tables]
}
