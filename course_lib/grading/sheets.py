"""Delimited text as spreadsheets save it, and as they open it."""

import codecs
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from course_lib.grading.text import decoded


class Sheet(NamedTuple):
    rows: list[list[str]]  # every row as it was, titles and blank ones included
    header: int  # the index of the row that names the columns
    delimiter: str
    encoding: str

    @property
    def columns(self) -> list[str]:
        return [key(name) for name in self.rows[self.header]]

    def cell(self, row: list[str], column: str) -> str:
        index = self.columns.index(column) if column in self.columns else len(row)
        return row[index].strip() if index < len(row) else ""


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    """The delimiter is whichever one makes some row a header, as `is_header` judges the row's keys."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook. Save it as CSV, and give that file.")
    text, encoding = decoded(data)
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else re.sub("(?<=utf-16).*", "", encoding)
    for delimiter, padded in itertools.product(",;\t|", (False, True)):
        try:
            rows = list(
                csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=padded)
            )
        except csv.Error as error:
            raise ValueError(f"{path} is not a CSV file ({error}).") from None
        for index, row in enumerate(rows):
            if is_header(list(map(key, row))) and not any(name.startswith(" ") for name in row if not padded):
                return Sheet(rows, index, delimiter, encoding)
    raise ValueError(f"{path} has no row that names its columns. Expected {expected}.")


def write_sheet(path: Path, rows: list[list[str]], delimiter: str = ",", encoding: str = "utf-8-sig") -> None:
    """By default with the byte-order mark from which Excel knows UTF-8."""
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def as_text(value: str) -> str:
    """A cell that no spreadsheet will run, even one that splits the line at semicolons or tabs."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", " ".join(value.split()))


def key(text: str) -> str:
    """A name or id without what saving it may have changed: case, spacing, quoting, zeros, `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split()).lstrip("'")
    number = re.fullmatch(r'(?:=")?0*(\d+)(?:[.,]0{1,2})?"?', text)
    return number[1] if number else text


def number(text: str) -> float | None:
    """Marks are small, so a comma is always a decimal comma."""
    text = text.strip().lstrip("'").replace("−", "-").replace(",", ".")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", text) else None
