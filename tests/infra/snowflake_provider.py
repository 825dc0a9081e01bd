"""Implements a fake Terraform provider with the Snowflake provider's schema.

Terraform checks arguments and references against the schema. An apply connects to no account: it
stores the planned values, with constants for the computed attributes.
"""

# These packages are installed in the provider's virtualenv, which mypy does not use.
# mypy: disable-error-code="import-not-found, import-untyped"

import json
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import msgpack
from tf.gen import tfplugin_pb2 as pb

Json = dict[str, Any]

SCHEMA = json.loads(Path(sys.prefix, "snowflake.json").read_text())
SUBSCRIBE_STATEMENT = {
    "Effect": "Allow",
    "Action": "sns:Subscribe",
    "Principal": {"AWS": "111122223333"},
}
COMPUTED_VALUES = {
    "iam_user_arn": "arn:aws:iam::111122223333:user/snowflake",
    "aws_sns_topic_policy_json": json.dumps({"Statement": [SUBSCRIBE_STATEMENT]}),
}


def build_block(schema: Json) -> Any:
    nested = pb.Schema.NestedBlock
    return pb.Schema.Block(
        attributes=[
            pb.Schema.Attribute(
                name=name, **attribute | {"type": json.dumps(attribute["type"]).encode()}
            )
            for name, attribute in schema["attributes"].items()
        ],
        block_types=[
            nested(
                type_name=name,
                block=build_block(block_schema),
                nesting=nested.SINGLE if name == "timeouts" else nested.LIST,
                max_items=0 if block_schema["repeats"] or name == "timeouts" else 1,
            )
            for name, block_schema in schema["blocks"].items()
        ],
    )


def get_computed_value(name: str, value_type: Any) -> object:
    match value_type:
        case "string":
            return COMPUTED_VALUES.get(name, name)
        case ["list", ["object", fields]]:
            return [
                {key: get_computed_value(key, field_type) for key, field_type in fields.items()}
            ]
    return None


def fill_computed_values(value: Any, schema: Json) -> Any:
    state = msgpack.unpackb(value.msgpack)
    if state is not None:
        for name, attribute in schema["attributes"].items():
            if attribute.get("computed"):
                state[name] = get_computed_value(name, attribute["type"])
    return pb.DynamicValue(msgpack=msgpack.packb(state))


def build_provider_schema(_: Any) -> Json:
    return {
        "provider": pb.Schema(block=build_block(SCHEMA["provider"])),
        "resource_schemas": {
            name: pb.Schema(block=build_block(schema))
            for name, schema in SCHEMA["resources"].items()
        },
        "data_source_schemas": {
            name: pb.Schema(block=build_block(schema))
            for name, schema in SCHEMA["data_sources"].items()
        },
    }


METHODS: dict[str, Callable[[Any], Json]] = {
    "GetProviderSchema": build_provider_schema,
    "ValidateProviderConfig": lambda _: {},
    "ValidateResourceConfig": lambda _: {},
    "ValidateDataResourceConfig": lambda _: {},
    "ConfigureProvider": lambda _: {},
    "UpgradeResourceState": lambda request: {
        "upgraded_state": pb.DynamicValue(json=request.raw_state.json)
    },
    "ReadResource": lambda request: {"new_state": request.current_state},
    "ReadDataSource": lambda request: {
        "state": fill_computed_values(request.config, SCHEMA["data_sources"][request.type_name])
    },
    "PlanResourceChange": lambda request: {
        "planned_state": fill_computed_values(
            request.proposed_new_state, SCHEMA["resources"][request.type_name]
        )
    },
    "ApplyResourceChange": lambda request: {"new_state": request.planned_state},
}


def build_handler(method: str) -> Any:
    messages = getattr(pb, method)
    return grpc.unary_unary_rpc_method_handler(
        lambda request, _: messages.Response(**METHODS[method](request)),
        messages.Request.FromString,
        messages.Response.SerializeToString,
    )


def main() -> None:
    shutdown_event = threading.Event()

    def handle_shutdown(*_: object) -> bytes:
        shutdown_event.set()
        return b""

    services = {
        "tfplugin6.Provider": {method: build_handler(method) for method in METHODS},
        "plugin.GRPCController": {"Shutdown": grpc.unary_unary_rpc_method_handler(handle_shutdown)},
    }
    server = grpc.server(
        ThreadPoolExecutor(4),
        [grpc.method_handlers_generic_handler(*service) for service in services.items()],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"1|6|tcp|127.0.0.1:{port}|grpc", flush=True)
    shutdown_event.wait()
    server.stop(grace=0.1).wait()


if __name__ == "__main__":
    main()
