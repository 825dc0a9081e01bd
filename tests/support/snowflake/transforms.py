"""Applies fakesnow's transforms to only the nodes that they can change.

fakesnow walks the entire syntax tree once for each of its 80 transforms, which takes more CPU time
than DuckDB takes to run the statement.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Self, cast

from fakesnow import transforms
from fakesnow.cursor import FakeSnowflakeCursor
from sqlglot import Expr, exp

# The node types that each transform matches. The others match only the root of a statement.
_MATCHED_TYPES: dict[object, tuple[type, ...]] = {
    transforms.alias_in_join: (exp.Select,),
    transforms.alias_in_where: (exp.Select,),
    transforms.array_agg: (exp.ArrayAgg, exp.Window),
    transforms.array_agg_within_group: (exp.WithinGroup,),
    transforms.array_construct_etc: (exp.Array, exp.ArrayConcat, exp.ArrayConstructCompact),
    transforms.array_size: (exp.ArraySize,),
    transforms.current_version: (exp.CurrentVersion,),
    transforms.dateadd_date_cast: (exp.DateAdd,),
    transforms.dateadd_string_literal_timestamp_cast: (exp.DateAdd,),
    transforms.datediff_string_literal_timestamp_cast: (exp.DateDiff,),
    transforms.drop_schema_cascade: (exp.Drop,),
    transforms.flatten: (exp.Lateral, exp.TableFromRows),
    transforms.flatten_value_cast_as_varchar: (exp.Cast,),
    transforms.float_to_double: (exp.DataType,),
    transforms.haversine: (exp.Anonymous,),
    transforms.hex_string: (exp.HexString,),
    transforms.indices_to_json_extract: (exp.Bracket,),
    transforms.information_schema_databases: (exp.Table,),
    transforms.information_schema_fs: (exp.Table,),
    transforms.integer_precision: (exp.DataType,),
    transforms.json_extract_cased_as_varchar: (exp.Lower, exp.Upper),
    transforms.json_extract_cast_as_varchar: (exp.Cast,),
    transforms.json_extract_precedence: (exp.JSONExtract, exp.JSONExtractScalar),
    transforms.numeric_agg_implicit_cast: (exp.AggFunc,),
    transforms.object_agg: (exp.ObjectAgg,),
    transforms.object_construct: (exp.JSONObject, exp.StarMap, exp.Struct),
    transforms.random: (exp.Select,),
    transforms.regex_replace: (exp.RegexpReplace,),
    transforms.regex_substr: (exp.RegexpExtract,),
    transforms.result_scan: (exp.Select,),
    transforms.sample: (exp.TableSample,),
    transforms.semi_structured_types: (exp.DataType,),
    transforms.sequence_nextval: (exp.Column,),
    transforms.sha256: (exp.Anonymous, exp.SHA2, exp.SHA2Digest),
    transforms.split: (exp.Split,),
    transforms.timestamp_ntz: (exp.DataType,),
    transforms.timestamp_offsets: (exp.Cast,),
    transforms.to_date: (exp.Anonymous,),
    transforms.to_decimal: (exp.ToNumber,),
    transforms.to_timestamp: (exp.Anonymous, exp.Cast, exp.UnixToTime),
    transforms.to_variant: (exp.ToVariant,),
    transforms.trim_cast_varchar: (exp.Trim,),
    transforms.try_parse_json: (exp.Anonymous,),
    transforms.upper_case_unquoted_identifiers: (exp.Identifier,),
    transforms.values_columns: (exp.Values,),
}


class _IndexedStatement:
    """A syntax tree with its nodes indexed by type. Implements `Expr.transform`, in place."""

    def __init__(self, root: Expr) -> None:
        self.root = root
        self._index_nodes()

    def transform(self, function: Callable[..., Expr], copy: bool, **arguments: object) -> Self:
        matched_types = _MATCHED_TYPES.get(function)
        nodes = self._find_nodes(matched_types) if matched_types else [self.root]
        replaced_ids: set[int] = set()
        for node in nodes:
            if id(node) in replaced_ids:
                continue
            # `function` may move `node` into its result.
            parent, key, index = node.parent, node.arg_key, node.index
            replacement = function(node, **arguments)
            if replacement is node:
                continue
            replaced_ids.update(map(id, node.dfs()))
            if node is self.root:
                self.root = replacement
            elif parent and key:
                parent.set(key, replacement, index)
        # sqlglot caches the hash until the tree changes, so this cheaply detects an in-place edit.
        if replaced_ids or hash(self.root) != self._indexed_hash:
            self._index_nodes()
        return self

    def _index_nodes(self) -> None:
        self._indexed_hash = hash(self.root)
        self._nodes_by_type: dict[type, list[tuple[int, Expr]]] = defaultdict(list)
        for position, node in enumerate(self.root.dfs()):
            self._nodes_by_type[type(node)].append((position, node))

    def _find_nodes(self, node_types: tuple[type, ...]) -> list[Expr]:
        """Returns the nodes of `node_types`, in depth-first order."""
        groups = (v for k, v in self._nodes_by_type.items() if issubclass(k, node_types))
        return [node for _, node in sorted(entry for group in groups for entry in group)]


def apply_transforms(statement: Expr, cursor: FakeSnowflakeCursor) -> Expr:
    """Translates `statement` as `cursor` would, and consumes it."""
    indexed = _IndexedStatement(statement)
    cursor._transform(cast(Expr, indexed), None)
    return indexed.root
