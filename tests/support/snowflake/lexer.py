"""The subset of Snowflake's lexical rules that separates literals and comments from syntax."""

import re

STRING = r"'(?:[^'\\]++|\\.|'')*+'|\$\$.*?\$\$"
QUOTED = r'"(?:[^"]++|"")*+"'
COMMENT = r"--[^\n]*|//[^\n]*|/\*.*?\*/"
NAME = rf"(?:{QUOTED}|[\w$]+)(?:\.(?:{QUOTED}|[\w$]+))*"
STAGE = rf"@{NAME}(?:/[^\s,;()]*)?"
TOKEN = re.compile(rf"{STRING}|{QUOTED}|{STAGE}|{COMMENT}|[\w$]+|\s+|.", re.DOTALL)
_TEXT_OR_END = re.compile(rf"{STRING}|{QUOTED}|{STAGE}|(?P<comment>{COMMENT})|;", re.DOTALL)


def split_statements(sql: str) -> list[str]:
    """Returns the statements in `sql`, without comments."""
    statements, start = [""], 0
    for match in _TEXT_OR_END.finditer(sql):
        if match["comment"] or match[0] == ";":
            statements[-1] += sql[start : match.start()] + " "
            start = match.end()
        if match[0] == ";":
            statements.append("")
    statements[-1] += sql[start:]
    return [statement.strip() for statement in statements if statement.strip()]


def split_name(name: str) -> list[str]:
    return [
        part[1:-1].replace('""', '"') if part.startswith('"') else part.upper()
        for part in re.findall(rf"{QUOTED}|[\w$]+", name)
    ]


def quote_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
