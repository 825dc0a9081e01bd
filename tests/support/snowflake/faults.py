"""Fault injection for the Snowflake fake."""

import random
import re
import threading
from dataclasses import dataclass

from support.snowflake.errors import SqlError


@dataclass
class _Rule:
    kind: str
    pattern: str
    remaining_count: float
    value: int | SqlError


class FaultInjector:
    """`matching` is a regular expression, searched for in a request's SQL or else its path.

    `times` is the number of requests that a fault affects, and may be `math.inf`.
    """

    def __init__(self) -> None:
        self.commit_delay_secs = 0.0  # the delay before each COMMIT, with its locks held
        # The probability that a statement misses commits made after its session's snapshot.
        self.stale_read_probability = 0.7
        self.stale_read_count = 0
        self.random = random.Random(0)
        self._rules: list[_Rule] = []
        self._lock = threading.Lock()

    def fail_request(self, status: int, matching: str = "", times: float = 1) -> None:
        """Responds with `status` without executing the request."""
        self._rules.append(_Rule("fail_request", matching, times, status))

    def drop_response(self, matching: str = "", times: float = 1) -> None:
        """Executes the request, and then closes the connection without a response."""
        self._rules.append(_Rule("drop_response", matching, times, 1))

    def respond_async(self, matching: str = "", times: float = 1, polls: int = 1) -> None:
        """Responds with HTTP 202 to the request and to the first `polls` polls."""
        self._rules.append(_Rule("respond_async", matching, times, polls))

    def throttle_polls(self, times: float = 1) -> None:
        """Responds with HTTP 429 to a poll, while the statement keeps running."""
        self._rules.append(_Rule("throttle_polls", "", times, 429))

    def fail_statement(self, matching: str, error: SqlError, times: float = 1) -> None:
        """Raises `error` instead of executing a matching statement."""
        self._rules.append(_Rule("fail_statement", matching, times, error))

    def deny_statement(self, matching: str) -> None:
        """Fails matching statements with a privilege error, until `clear_rules` is called."""
        message = "SQL access control error:\nInsufficient privileges to operate on this object"
        self.fail_statement(matching, SqlError("003001", "42501", message), float("inf"))

    def clear_rules(self) -> None:
        self.commit_delay_secs = 0
        self._rules = []

    def consume_fault(self, kind: str, text: str) -> int | None:
        """Decrements the first matching rule, and returns its value or raises its error."""
        with self._lock:
            for rule in self._rules:
                if (
                    rule.kind == kind
                    and rule.remaining_count
                    and re.search(rule.pattern, text, re.DOTALL)
                ):
                    rule.remaining_count -= 1
                    if isinstance(rule.value, SqlError):
                        raise SqlError(rule.value.code, rule.value.state, rule.value.message)
                    return rule.value
        return None
