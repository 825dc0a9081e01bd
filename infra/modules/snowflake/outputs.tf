output "stage_home" {
  description = "The location of the stage and the role that uses it. The value depends on the creation of both."
  value = {
    database = var.names.database
    schema   = var.names.ledger_schema
    role     = local.role
  }

  depends_on = [snowflake_execute.kept_schema, snowflake_execute.kept_role]
}
