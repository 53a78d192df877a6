"""Delimited text as spreadsheets save it, and as they open it."""

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from course_lib.grading.files import decoded


@dataclass
class Sheet:
    rows: list[list[str]]  # every row as it was, titles and blank ones included
    header: int  # the index of the row that names the columns
    columns: list[str]  # its keys
    delimiter: str
    encoding: str
    bom: bytes  # the byte-order mark, if it had one

    def cell(self, row: list[str], column: str) -> str:
        index = self.columns.index(column) if column in self.columns else len(row)
        return row[index].strip() if index < len(row) else ""


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    """The delimiter is whichever one makes some row a header, as `is_header` judges the row's keys."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook. Save it as CSV, and give that file.")
    text = decoded(data)
    lines, bom = io.StringIO(text.unicode_markup, newline="").readlines(), data.removesuffix(text.markup)
    for delimiter, padded in itertools.product(",;\t|", (False, True)):
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=padded))
        except csv.Error as error:
            raise ValueError(f"{path} is not a CSV file, or a quote is not closed ({error}).") from None
        for index, row in enumerate(rows):
            if is_header(list(map(key, row))) and not any(name.startswith(" ") for name in row if not padded):
                sheet = Sheet(rows, index, list(map(key, row)), delimiter, text.original_encoding, bom)
                strictly = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
                return _with_quotes_closed(sheet, path, strictly)
    raise ValueError(f"{path} has no row that names its columns. Expected {expected}.")


def _with_quotes_closed(sheet: Sheet, path: Path, strictly: Iterator[list[str]]) -> Sheet:
    """A quote that is left open swallows the rows below it, up to the end or to the next quote."""
    well_formed = False
    with contextlib.suppress(csv.Error):
        well_formed = bool(list(strictly))
    for index, row in enumerate(sheet.rows, 1):
        for line in (line for cell in row for line in cell.strip().splitlines()[1:]):
            cells = line.split(sheet.delimiter)
            like_a_row = len(cells) >= len(sheet.columns) and any(not c or number(c) for c in cells[1:-1])
            if like_a_row or not well_formed:
                raise ValueError(f"{path}, row {index}: a quote is not closed, and takes in {line[:60]!r}.")
    return sheet


def sheet_bytes(rows: list[list[str]], encoding: str = "utf-8-sig", **dialect: Any) -> bytes:
    """By default with the byte-order mark from which Excel knows UTF-8."""
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode(encoding, "replace")


def as_text(value: str) -> str:
    """A cell that no spreadsheet will run, even one that splits the line at semicolons or tabs."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", " ".join(value.split()))


def key(text: str) -> str:
    """A name or id without what saving it may have changed: case, spacing, quoting, zeros, `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split()).lstrip("'#")
    number = re.fullmatch(r'(?:=")?0*(\d+)(?:[.,]0{1,2})?"?', text)
    return number[1] if number else text


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(text).replace("'", ""))


def plain(text: str) -> str:
    """A name as it is both in a file's name and on the platform: group_1 and "Group 1" are one."""
    return "".join(words(text))


def unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


def number(text: str) -> float | None:
    """Marks are small, so a comma is always a decimal comma."""
    text = text.strip().lstrip("'").replace("−", "-").replace(",", ".")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", text) else None
