"""Table properties that DuckDB lacks: policies, the clustering key, comments and DDL rules."""

import re
from dataclasses import dataclass, field

import pyarrow as pa
from sqlglot import Expr, exp

from support.snowflake import errors
from support.snowflake.lexer import NAME, quote_name, split_name

# Snowflake rejects these as column names, even in quotes.
RESERVED_COLUMN_NAMES = {
    *("CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER"),
    *("LOCALTIME", "LOCALTIMESTAMP"),
}
ALTER_PROPERTIES = re.compile(
    rf"ALTER TABLE ({NAME}) ((?:CLUSTER BY|ADD ROW ACCESS POLICY) .*)", re.IGNORECASE
)
# The only policy that SQL can create is one that hides every row.
CREATE_POLICY = re.compile(r"CREATE ROW ACCESS POLICY .* -> FALSE", re.IGNORECASE)


@dataclass
class TableProperties:
    """Column names have the same case as in the catalog."""

    row_access_policy: str | None = None  # the condition, in DuckDB's SQL, of the visible rows
    masking_policies: dict[str, str] = field(default_factory=dict)  # each column's masked value
    # Whether the masking policies come from a tag of the schema, which the table's DDL omits.
    is_masking_inherited: bool = False
    has_apply_privilege: bool = False  # without it, POLICY_REFERENCES fails
    clustering_key: list[str] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)

    def apply_alter_action(self, action: str) -> None:
        """Applies the action of a statement that matches ALTER_PROPERTIES."""
        if action.upper().startswith("CLUSTER"):
            self.clustering_key = split_name(action.partition("(")[2])
        else:
            self.row_access_policy = "FALSE"

    def apply_policies(self, source: str) -> str:
        """Returns `source`, a DuckDB table or subquery, with the policies applied."""
        if not self.row_access_policy and not self.masking_policies:
            return source
        masks = ", ".join(
            f"{mask} AS {quote_name(name)}" for name, mask in self.masking_policies.items()
        )
        replace = f" REPLACE ({masks})" if masks else ""
        return f"(SELECT *{replace} FROM {source} WHERE {self.row_access_policy or 'TRUE'})"

    def build_ddl(self, table: str, described: pa.Table) -> str:
        """Returns the output of GET_DDL for a role that cannot see policy names."""
        definitions = []
        for column in described.to_pylist():
            name = column["name"]
            definition = (
                f"\t{name if re.fullmatch(r'[A-Z_][A-Z0-9_$]*', name) else quote_name(name)}"
            )
            definition += f" {column['type']}" + " NOT NULL" * (column["null?"] == "N")
            if name in self.masking_policies and not self.is_masking_inherited:
                definition += " WITH MASKING POLICY #UNKNOWN_POLICY"
            if name in self.comments:
                definition += " COMMENT '" + self.comments[name].replace("'", "''") + "'"
            definitions.append(definition)
        key = f"cluster by ({', '.join(self.clustering_key)})" if self.clustering_key else ""
        policy = " WITH ROW ACCESS POLICY #UNKNOWN_POLICY ON (ID)" if self.row_access_policy else ""
        body = ",\n".join(definitions)
        return f"create or replace TABLE {table} {key}(\n{body}\n){policy};"

    def list_policy_references(self) -> pa.Table:
        if not self.has_apply_privilege:
            message = "SQL access control error:\nInsufficient privileges to view policies"
            raise errors.SqlError("003001", "42501", message)
        rows = [("MASKING_POLICY", name) for name in self.masking_policies]
        kinds, columns = zip(*rows, strict=True) if rows else ((), ())
        if self.row_access_policy:
            kinds, columns = (*kinds, "ROW_ACCESS_POLICY"), (*columns, None)
        arrays = [pa.array(values, pa.string()) for values in (kinds, columns)]
        return pa.table(arrays, ["POLICY_KIND", "REF_COLUMN_NAME"])

    def check_ddl(self, statement: Expr, column_types: dict[str, str]) -> None:
        """Raises the error that Snowflake would for a CREATE or ALTER of the table, if any."""
        for column in statement.find_all(exp.ColumnDef):
            if column.name in RESERVED_COLUMN_NAMES:
                message = f"invalid column definition name '{column.name}' (ANSI reserved)"
                raise errors.build_compilation_error("002012", "42601", message)
        for action in statement.args.get("actions") or []:
            if isinstance(action, exp.Drop):
                for name in {c.name for c in action.args["tables"]} & set(self.clustering_key):
                    message = f"Cannot drop column '{name}' which belongs to a clustering key"
                    raise errors.SqlError("090215", "42601", message)
            elif isinstance(action, exp.AlterColumn) and action.args.get("dtype"):
                _check_type_change(action.name, column_types[action.name], action.args["dtype"])

    def extract_comments(self, statement: Expr) -> dict[str, str]:
        """Removes the column comments from `statement`, and returns the resulting comments."""
        comments = dict(self.comments)
        for comment in list(statement.find_all(exp.CommentColumnConstraint)):
            column = comment.find_ancestor(exp.ColumnDef)
            assert column
            assert comment.parent
            comments[column.name] = comment.name
            comment.parent.pop()
        for action in statement.args.get("actions") or []:
            if isinstance(action, exp.RenameColumn) and action.this.name in comments:
                comments[action.args["to"].name] = comments.pop(action.this.name)
            elif isinstance(action, exp.Drop):
                for column in action.args["tables"]:
                    comments.pop(column.name, None)
        return comments


def _check_type_change(name: str, old_type: str, new_type: exp.DataType) -> None:
    """Allows only a longer VARCHAR, or a NUMBER with the same scale."""
    old_kind, *old_sizes = re.findall(r"\w+", old_type)
    sizes = [size.name for size in new_type.expressions]
    if new_type.this in exp.DataType.TEXT_TYPES:
        is_allowed = old_kind == "VARCHAR" and (not sizes or int(sizes[0]) >= int(old_sizes[0]))
    else:
        is_number = new_type.this == exp.DataType.Type.DECIMAL
        is_allowed = is_number and old_kind == "NUMBER" and sizes[1:] == old_sizes[1:]
    if not is_allowed:
        change = f"from type {old_type} to {new_type.sql('snowflake')}"
        raise errors.build_compilation_error(
            "002108", "22000", f"cannot change column {name} {change}"
        )
