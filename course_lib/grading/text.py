"""Bytes as text, whatever saved them and whatever the locale."""

from bs4.dammit import UnicodeDammit


def decoded(data: bytes) -> tuple[str, str]:
    """The text and its encoding: that of the byte-order mark, else UTF-8, else Windows' Western one."""
    if not data:
        return "", "utf-8"
    found = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    return found.unicode_markup or "", found.original_encoding or "utf-8"
