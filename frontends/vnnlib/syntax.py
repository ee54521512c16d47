"""VNN-LIB text as nested lists of words."""

from __future__ import annotations

import re
from itertools import islice

from reluproof.frontends.limits import MAX_STATEMENT_TOKENS, check_nesting
from reluproof.ir.errors import InputError

Expression = str | list["Expression"]

NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
WORD = r"[^\s()\[]++(?:\s*+\[[^\]()]*+\])?"
_COMMENT = re.compile(r";[^\n\r]*")
_TOKEN = re.compile(rf"[()\[]|{WORD}")


class Source:
    """The text of one file, which can say where something is wrong."""

    def __init__(self, text: str, name: str) -> None:
        self.text = _COMMENT.sub("", text)
        check_nesting(self.text.encode(), b"(", b")", name)

    def line(self, offset: int) -> int:
        return len((self.text[:offset] + ".").splitlines())

    def next_start(self, offset: int) -> int | None:
        token = _TOKEN.search(self.text, offset)
        return token.start() if token else None

    def statement(self, start: int) -> tuple[Expression, int]:
        """The top-level expression that starts here, and where it ends."""
        stack: list[list[Expression]] = []
        tokens = _TOKEN.finditer(self.text, start)
        for token in islice(tokens, MAX_STATEMENT_TOKENS):
            word = token[0]
            if word == "(":
                stack.append([])
            elif not stack:
                raise InputError(
                    f"found {show(word)} where a VNN-LIB statement such as "
                    "(assert ...) should start; check the brackets"
                )
            elif word != ")":
                stack[-1].append(word)
            elif len(stack) == 1:
                return stack[0], token.end()
            else:
                finished = stack.pop()
                stack[-1].append(finished)
        if next(tokens, None):
            raise InputError(
                "the statement is longer than the limit of "
                f"{MAX_STATEMENT_TOKENS:,} words and brackets; split it into several queries"
            )
        raise InputError("a bracket is never closed; is the file cut short?")


def show(expression: Expression) -> str:
    """The start of an expression, fit for a one-line message."""
    if isinstance(expression, str):
        return repr(expression[:60])
    words = [part[:30] if isinstance(part, str) else "(...)" for part in expression[:5]]
    return repr(f"({' '.join(words)}{' ...' * (len(expression) > 5)})")
