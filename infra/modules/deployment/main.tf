# Validates the output of `snowchute deployment`, and derives the values that all clouds use. Creates no resource.

locals {
  name = lower(replace(join("-", compact([var.name, var.deployment.env])), "_", "-"))

  # These are for resources whose name length limit excludes the function's full name.
  short_names = {
    object-created  = "load"
    scheduled-fetch = "fetch"
    zip-extract     = "unzip"
  }

  functions = {
    for key, function in var.deployment.functions : key => merge(function, {
      name       = "${local.name}-${key}"
      short_name = local.short_names[key]
      buckets    = distinct([for location in concat(function.read, function.write) : location.bucket])
    })
  }

  watches = merge([
    for key, function in local.functions : {
      for location in function.watch : "${key}:${location.bucket}/${location.prefix}" => merge(location, { function = key })
    }
  ]...)

  # There is one entry for each function, bucket and access type, because a cloud allows one binding for each.
  access = merge(flatten([
    for key, function in local.functions : [
      for kind, locations in { read = function.read, write = function.write } : {
        for bucket, prefixes in { for location in locations : location.bucket => location.prefix... } :
        "${key}:${kind}:${bucket}" => {
          function = key
          write    = kind == "write"
          bucket   = bucket
          prefixes = distinct(prefixes)
        }
      }
    ]
  ])...)

  timers = merge([
    for key, function in local.functions : {
      for timer in function.timers :
      join("-", compact([function.short_name, timer.pipeline])) => merge(timer, { function = key })
    }
  ]...)

  published_prefix = "pipes/v1/ready/"

  secret_prefix = "${local.name}-"

  secret_access = merge([
    for key, function in local.functions : {
      for name, secret in function.secrets :
      "${key}:${name}" => merge(secret, { function = key, name = name, id = "${local.secret_prefix}${name}" })
    }
  ]...)
}
