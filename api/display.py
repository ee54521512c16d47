"""Titled lines and tables, as text for a terminal and as HTML for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

Rows = Sequence[Sequence[str]]


def as_text(rows: Rows, indent: str = "  ") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_html(rows: Rows) -> str:
    cell = '<td style="text-align: left">{}</td>'.format
    body = "".join(f"<tr>{''.join(cell(escape(text)) for text in row)}</tr>" for row in rows)
    return f"<table>{body}</table>"


class Readable(ABC):
    """Prints as a headline above tables."""

    @abstractmethod
    def _summary(self) -> tuple[str, Sequence[Rows]]: ...

    def __repr__(self) -> str:
        headline, tables = self._summary()
        return headline + "\n" + "\n\n".join(map(as_text, tables))

    def _repr_html_(self) -> str:
        headline, tables = self._summary()
        return f"<p><strong>{escape(headline)}</strong></p>" + "".join(map(as_html, tables))
