"""An independent syntax check, by sqlfluff, of the SQL that the product sends.

sqlfluff is slow, so a statement is parsed only if it contains a new phrase (a sequence of
normalized tokens), and its lists are reduced to the items that differ in structure.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from sqlfluff.core import FluffConfig, Linter

from support.snowflake.lexer import TOKEN

_CLAUSES = {"SELECT", "FROM", "WHERE", "SET", "VALUES", "BY"}
# Snowflake documents an empty NULL_IF, which sqlfluff's grammar for Parquet lacks.
_EMPTY_NULL_IF = re.compile(r"\bNULL_IF\s*=\s*\(\s*\)", re.IGNORECASE)
# Snowflake documents a list of parameters, and sqlfluff's grammar takes one.
_FURTHER_PARAMETER = re.compile(r",\s*(?=\w+\s*=)")
_Phrase = tuple[str, ...]


class SqlSyntaxChecker:
    """Checkers that share `claim_directory` parse each phrase only once between them."""

    def __init__(self, claim_directory: Path) -> None:
        claim_directory.mkdir(exist_ok=True)
        self._claim_directory = claim_directory
        self._phrases: set[_Phrase] = set()
        self._samples: list[str] = []

    def add_statement(self, statement: str) -> None:
        if statement.startswith("ALTER SESSION SET"):
            statement = _FURTHER_PARAMETER.sub("; ALTER SESSION SET ", statement)
        phrases: set[_Phrase] = set()
        sample, _ = _shorten_list(iter(TOKEN.findall(statement)), "", phrases)
        claimed = [phrase for phrase in phrases - self._phrases if self._claim_phrase(phrase)]
        self._phrases |= phrases
        if claimed:
            self._samples.append(_EMPTY_NULL_IF.sub("NULL_IF = ('')", sample))

    def list_errors(self) -> list[str]:
        """Returns the errors of `sqlfluff parse --dialect snowflake` for the added statements."""
        if not self._samples:
            return []
        linter = Linter(config=FluffConfig(overrides={"dialect": "snowflake", "templater": "raw"}))
        return [
            f"{violation.desc()}\nin: {sample}"
            for sample in self._samples
            for violation in linter.parse_string(f"{sample};\n").violations
        ]

    def _claim_phrase(self, phrase: _Phrase) -> bool:
        """Returns False if another checker has already claimed `phrase`."""
        digest = hashlib.sha256(repr(phrase).encode()).hexdigest()
        try:
            (self._claim_directory / digest).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def _normalize_token(token: str) -> str:
    if token[0] in "'\"@":
        return token[0]
    return "0" if token.isdigit() else token.upper()


def _shorten_list(tokens: Iterator[str], context: str, phrases: set[_Phrase]) -> tuple[str, str]:
    """Consumes a list up to its closing parenthesis. Returns its shortened and normalized SQL."""
    retained_items: list[str] = []
    shapes: dict[str, None] = {}
    text, inner = "", ""
    phrase: list[str] = []
    while True:
        token = next(tokens, "")
        if token == "(":
            group, shape = _shorten_list(tokens, phrase[-1] if phrase else "(", phrases)
            text, inner = f"{text}({group}", f"{inner}({shape})"
            phrase.append("()")
        elif token == "," or not token or (token == ")" and context):
            position = ("later" if retained_items else "first") + token
            phrases.add((context, position, *phrase))
            shape = " ".join(phrase) + inner
            if token != "," or shape not in shapes or _CLAUSES.intersection(phrase):
                retained_items.append(text + token)
            shapes[shape] = None
            if token != ",":
                return "".join(retained_items), ",".join(shapes)
            text, inner, phrase = "", "", []
        else:
            text += token
            if not token.isspace():
                phrase.append(_normalize_token(token))
