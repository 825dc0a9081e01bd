# This setting is optional: a commit detects a stale snapshot and retries, and GLOBAL mode prevents stale snapshots. It
# is never reverted, because another deployment may rely on it.
resource "snowflake_execute" "kept_read_consistency" {
  count = var.set_read_consistency ? 1 : 0

  execute = "ALTER ACCOUNT SET READ_CONSISTENCY_MODE = 'GLOBAL'"
  revert  = local.no_op_sql
}
