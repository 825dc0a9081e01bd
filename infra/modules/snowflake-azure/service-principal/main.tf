# Provides the service principal of a Snowflake application, which its consent page would create. It is tenant-wide, and
# the azuread_service_principal resource would overwrite an existing one's settings and delete it on destroy.

resource "terraform_data" "create_if_absent" {
  triggers_replace = [var.client_id]

  provisioner "local-exec" {
    interpreter = ["sh"]
    command     = "${path.module}/create-if-absent.sh"
    environment = { CLIENT_ID = var.client_id }
  }
}

data "azuread_service_principal" "this" {
  client_id = var.client_id

  depends_on = [terraform_data.create_if_absent]
}
