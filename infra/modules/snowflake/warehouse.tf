resource "snowflake_resource_monitor" "this" {
  count = var.existing_warehouse ? 0 : 1

  name            = "${var.names.warehouse}_MONITOR"
  credit_quota    = var.monthly_credits
  notify_triggers = [75]
  suspend_trigger = 100
}

resource "snowflake_warehouse" "this" {
  count = var.existing_warehouse ? 0 : 1

  name                = var.names.warehouse
  warehouse_type      = "STANDARD"
  warehouse_size      = "XSMALL"
  auto_suspend        = 60
  auto_resume         = "true"
  initially_suspended = true
  resource_monitor    = snowflake_resource_monitor.this[0].fully_qualified_name

  # Snowflake's defaults for these two settings cost more, and do not make a short load faster.
  generation                = "1"
  enable_query_acceleration = "false"
}

resource "snowflake_grant_privileges_to_account_role" "warehouse" {
  account_role_name = local.role
  privileges        = ["USAGE"]

  on_account_object {
    object_type = "WAREHOUSE"
    object_name = "\"${var.names.warehouse}\""
  }

  depends_on = [snowflake_execute.kept_role, snowflake_warehouse.this]
}
