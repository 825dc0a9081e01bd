"""Derives the Snowflake provider's schema from its generated CDK bindings.

Usage: snowflake_schema.py WHEEL OUTPUT. The bindings contain every name, type and required flag,
but no value validators.
"""

import json
import re
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PRIMITIVES = {"string": "string", "number": "number", "boolean": "bool"}
SECTIONS_BY_BASE_CLASS = {
    "cdktn.TerraformProvider": "provider",
    "cdktn.TerraformResource": "resources",
    "cdktn.TerraformDataSource": "data_sources",
}


def to_snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def get_terraform_name(field: Json) -> str:
    """Prefers the name in the documentation link, because digits make camel case ambiguous."""
    link = re.search(r"/docs[\w/]*#(\w+) ", json.dumps(field.get("docs", {})))
    return link[1] if link else to_snake_case(field["name"])


def unwrap_resolvable(type_reference: Json) -> Json:
    """Returns `type_reference` without IResolvable, the CDK's type for unresolved values."""
    options: list[Json] = type_reference.get("union", {}).get("types", [type_reference])
    return next(option for option in options if option.get("fqn") != "cdktn.IResolvable")


class Bindings:
    def __init__(self, types: Json) -> None:
        self.types = types

    def list_fields(self, name: str) -> list[Json]:
        return [
            field
            for field in self.types.get(name, {}).get("properties", [])
            if not field.get("static") and field["name"] != "internalValue"
        ]

    def convert_value_type(self, type_reference: Json) -> object:
        type_reference = unwrap_resolvable(type_reference)
        if "primitive" in type_reference:
            return PRIMITIVES.get(type_reference["primitive"], "dynamic")
        if "collection" in type_reference:
            collection_type = "list" if type_reference["collection"]["kind"] == "array" else "map"
            return [
                collection_type,
                self.convert_value_type(type_reference["collection"]["elementtype"]),
            ]
        name = type_reference["fqn"]
        if name.startswith("cdktn."):
            string_map_type = ["map", "string"]
            return {
                "cdktn.StringMap": string_map_type,
                "cdktn.StringMapList": ["list", string_map_type],
            }[name]
        fields = self.list_fields(name.removesuffix("List") + "OutputReference")
        field_types = {
            to_snake_case(field["name"]): self.convert_output_type(field) for field in fields
        }
        return ["list", ["object", field_types]]

    def convert_output_type(self, field: Json) -> object:
        # The bindings declare a read-only boolean only as IResolvable.
        is_unresolved = field["type"].get("fqn") == "cdktn.IResolvable"
        return "bool" if is_unresolved else self.convert_value_type(field["type"])

    def build_block(self, inputs: str, outputs: str = "") -> Json:
        attributes: Json = {}
        blocks: Json = {}
        for field in self.list_fields(inputs):
            name, type_reference = get_terraform_name(field), unwrap_resolvable(field["type"])
            element = unwrap_resolvable(
                type_reference.get("collection", {}).get("elementtype", type_reference)
            )
            if "fqn" in element:
                blocks[name] = self.build_block(element["fqn"]) | {
                    "repeats": "collection" in type_reference
                }
            elif name == "id":
                attributes[name] = {"type": "string", "computed": True}
            else:
                flag = "optional" if field.get("optional") else "required"
                attributes[name] = {"type": self.convert_value_type(type_reference), flag: True}

        input_names = {field["name"] for field in self.list_fields(inputs)}
        for field in self.list_fields(outputs):
            if field["name"].removesuffix("Input") not in input_names:
                attributes[to_snake_case(field["name"])] = {
                    "type": self.convert_output_type(field),
                    "computed": True,
                }
        return {"attributes": attributes, "blocks": blocks}

    def build_schema(self) -> Json:
        schema: Json = {"resources": {}, "data_sources": {}}
        for name, definition in self.types.items():
            section = SECTIONS_BY_BASE_CLASS.get(definition.get("base"))
            if section == "provider":
                schema[section] = self.build_block(f"{name}Config")
                del schema[section]["attributes"]["alias"]
            elif section:
                short_name = to_snake_case(definition["name"]).removeprefix("data_snowflake_")
                schema[section][f"snowflake_{short_name}"] = self.build_block(f"{name}Config", name)
        return schema


def main(wheel_path: str, destination: str) -> None:
    with zipfile.ZipFile(wheel_path) as wheel:
        tarball = next(name for name in wheel.namelist() if name.endswith(".tgz"))
        with tarfile.open(fileobj=wheel.open(tarball)) as archive:
            assembly = archive.extractfile("package/.jsii")
            assert assembly is not None
            types = json.load(assembly)["types"]
    Path(destination).write_text(json.dumps(Bindings(types).build_schema()))


if __name__ == "__main__":
    main(*sys.argv[1:])
