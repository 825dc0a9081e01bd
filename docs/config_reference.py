"""Rewrites the reference in config.md from snowchute.schema.json. `make docs` runs it."""

import json
from pathlib import Path
from typing import Any

DOCS_DIRECTORY = Path(__file__).parent
GENERATED_MARKER = "<!-- `make docs` writes the rest of this page from the config's types. -->\n"
CONNECTION_PATH = "connections.NAME"
FOR_EACH_SUFFIX = ".for_each.NAME"
SCALAR_TYPE_NAMES = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "true or false",
}
# These definitions have a type name instead of a section. config.md defines the names under
# "Values".
VALUE_TYPE_NAMES = {
    "ColumnType": "type",
    "ConfigDuration": "duration",
    "ConfigTimestamp": "timestamp",
    "CsvChar": "character",
    "Identifier": "identifier",
    "Location": "location",
    "Pattern": "pattern",
    "Period": "period",
    "ScalarString": "string",
    "Schedule": "cron",
    "SecretName": "secret",
}
# Distinguishes the headings of the two tables that share the path FOR_EACH_SUFFIX.
FOR_EACH_HEADINGS = {"ValueRange": " as a range", "ValueRequest": " as a request"}

Schema = dict[str, Any]


class Reference:
    """Renders one section for each config table, under the first path that reaches the table."""

    def __init__(self, root: Schema) -> None:
        self.definitions: dict[str, Schema] = root["definitions"]
        self.headings: dict[str, str] = {}
        self.sections: list[str] = []
        self.add_section("The top level", root, "")

    def add_section(self, heading: str, table: Schema, path: str) -> None:
        section_index = len(self.sections)
        self.sections.append("")
        lines = [f"### {heading}", ""]
        if path and "description" in table:
            lines += [format_cell(table["description"]), ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        # A connection accepts every key of `fetch`, which has its own section.
        inherited = self.definitions["Fetch"]["properties"] if path == CONNECTION_PATH else {}
        for key, schema in table["properties"].items():
            if key in inherited:
                continue
            default = "required" if key in table.get("required", []) else format_default(schema)
            description = " ".join(
                [format_cell(schema["description"]), *self.format_choices(schema)]
            )
            type_name = self.type_name(schema, f"{path}.{key}".lstrip("."))
            lines.append(f"| `{key}` | {type_name} | {default} | {description} |")
        self.sections[section_index] = "\n".join(lines) + "\n"

    def type_name(self, schema: Schema, path: str) -> str:
        if name := get_reference_name(schema):
            return self.format_definition(name, path)
        if options := list_alternatives(schema):
            return " or ".join(dict.fromkeys(self.type_name(option, path) for option in options))
        if constants := schema.get("enum", [schema["const"]] if "const" in schema else []):
            return " or ".join(f"`{constant}`" for constant in constants)
        json_types = schema.get("type", [])
        type_names = []
        for json_type in [json_types] if isinstance(json_types, str) else json_types:
            value_schema = schema.get("additionalProperties")
            if json_type == "array":
                type_names.append(f"list of {self.type_name(schema['items'], path)}")
            elif json_type == "object" and isinstance(value_schema, dict):
                type_names.append(f"by name: {self.type_name(value_schema, f'{path}.NAME')}")
            elif json_type != "null":
                type_names.append(
                    "table" if json_type == "object" else SCALAR_TYPE_NAMES[json_type]
                )
        return " or ".join(dict.fromkeys(type_names)) or "any"

    def format_definition(self, name: str, path: str) -> str:
        definition = self.definitions[name]
        if name in VALUE_TYPE_NAMES:
            return VALUE_TYPE_NAMES[name]
        if "properties" not in definition:
            return self.type_name(definition, path)
        if name not in self.headings:
            suffix = FOR_EACH_HEADINGS[name] if path.endswith(FOR_EACH_SUFFIX) else ""
            self.headings[name] = f"`{path}`{suffix}"
            # A `for_each` request shares its nested tables, such as `paging`, with `fetch`.
            self.add_section(self.headings[name], definition, path.removesuffix(FOR_EACH_SUFFIX))
        anchor = "".join(
            char for char in self.headings[name].lower() if char.isalnum() or char in " _"
        )
        return f"[table](#{anchor.replace(' ', '-')})"

    def format_choices(self, schema: Schema) -> list[str]:
        names = filter(None, map(get_reference_name, [schema, *list_alternatives(schema)]))
        options = (option for name in names for option in self.definitions[name].get("oneOf", []))
        constant_options = (option for option in options if "const" in option)
        return [
            f"`{option['const']}`: {format_cell(option['description'])}"
            for option in constant_options
        ]


def get_reference_name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def list_alternatives(schema: Schema) -> list[Schema]:
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []
    return [option for option in options if option.get("type") != "null"]


def format_default(schema: Schema) -> str:
    default = schema.get("default")
    is_scalar = isinstance(default, str | int) and default != ""
    return f"`{json.dumps(default)}`" if is_scalar else ""


def format_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def render_page() -> str:
    schema = json.loads((DOCS_DIRECTORY / "snowchute.schema.json").read_text())
    introduction = (DOCS_DIRECTORY / "config.md").read_text().partition(GENERATED_MARKER)[0]
    return "\n".join([introduction + GENERATED_MARKER, *Reference(schema).sections])


if __name__ == "__main__":
    (DOCS_DIRECTORY / "config.md").write_text(render_page())
