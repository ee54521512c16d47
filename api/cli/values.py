"""The types of the values that options take."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import click


def parse_number(text: str) -> float:
    """A decimal, or a fraction such as 2/255."""
    numerator, slash, denominator = text.partition("/")
    try:
        return float(Fraction(float(numerator)) / int(denominator)) if slash else float(text)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{text!r} is not a number such as 0.1 or 2/255") from None


def is_number(text: str) -> bool:
    try:
        parse_number(text)
    except ValueError:
        return False
    return True


class Several(click.types.StringParamType):
    """Text that may be a list of numbers, separated by spaces or commas.

    Click gives an option a fixed count of values, so `join` first makes one word of them.
    """

    @staticmethod
    def join(command: click.Command, words: list[str]) -> list[str]:
        flags = {flag for p in command.params if isinstance(p.type, Several) for flag in p.opts}
        joined: list[str] = []
        for word in words:
            if len(joined) > 1 and joined[-2] in flags and is_number(word.rstrip(",")):
                joined[-1] = f"{joined[-1].rstrip(',')},{word}"
            else:
                joined.append(word)
        return joined


class Seconds(click.ParamType):
    name = "s"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if not (is_number(str(value)) and (seconds := parse_number(str(value))) >= 0):
            self.fail(f"{value} is not a number of seconds", param, ctx)
        return seconds


class Shape(click.ParamType):
    """Sizes joined by x, like `example`."""

    name = "shape"

    def __init__(self, example: str, rank: int | None = None) -> None:
        self.example, self.rank = example, rank

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        sizes = value.lower().split("x")
        whole = all(re.fullmatch(r"[1-9][0-9]{0,8}", size) for size in sizes)
        if not whole or self.rank not in (None, len(sizes)):
            self.fail(f"{value!r} is not a shape such as {self.example}", param, ctx)
        return tuple(map(int, sizes))


class OutputFile(click.ParamType):
    """A file that can be written, with one of `suffixes` if any are given."""

    name = "file"

    def __init__(self, *suffixes: str) -> None:
        self.suffixes = suffixes

    def convert(self, value: Any, param: Any, ctx: Any) -> Path:
        from reluproof.arguments import writable_path  # numpy must load after the BLAS settings

        if self.suffixes and Path(value).suffix.lower() not in self.suffixes:
            self.fail(f"{value} must end in {' or '.join(self.suffixes)}", param, ctx)
        return writable_path(value)
