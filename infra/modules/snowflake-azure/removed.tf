# A state may contain these tenant-wide service principals as resources. They leave the state and are not deleted.

removed {
  from = azuread_service_principal.kept_storage

  lifecycle {
    destroy = false
  }
}

removed {
  from = azuread_service_principal.kept_sign_in

  lifecycle {
    destroy = false
  }
}

removed {
  from = azuread_service_principal.kept_snowpipe

  lifecycle {
    destroy = false
  }
}
