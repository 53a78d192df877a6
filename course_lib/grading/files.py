"""Every file in a folder or a zip, nested zips included. Nothing is unpacked to disk."""

import io
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

from course_lib.grading import limits

Parts = tuple[str, ...]
_Allowance = dict[str, int]  # the bytes and files that may still come out of one zip and the zips inside it

_LITTER = {"__MACOSX", "__pycache__", "site-packages", "course_lib", "Thumbs.db", "desktop.ini"}
_MAY_HOLD_CODE = (".ipynb", ".py", ".json", ".txt", "")


class File(NamedTuple):
    parts: Parts  # its path; a zip counts as a folder, and an empty folder ends in ""
    data: bytes | None = None  # if it may hold code
    fault: str = ""  # why it could not be read
    stamp: int = 0  # a checksum, which tells a new file from an old one of the same name


def files_in(source: Path, skip: Path) -> Iterator[File]:
    """The files in a fixed order, one in memory at a time. `skip` is the grader's own folder."""
    if source.is_dir():
        yield from _folder(source, (), skip.resolve())
    elif source.suffix.lower() != ".zip":
        yield from _file((_legible(os.fsencode(source.name)),), source)
    else:
        try:
            with zipfile.ZipFile(source) as archive:
                yield from _members(archive, (), None)
        except zipfile.BadZipFile:
            raise ValueError(f"{source} is cut short or is not a zip. Download it again.") from None


def _folder(folder: Path, parts: Parts, skip: Path) -> Iterator[File]:
    yield File((*parts, ""))
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield File((*parts, ""), fault=f"The folder cannot be read ({error.strerror}).")
        return
    for path in paths:
        inner = (*parts, _legible(os.fsencode(path.name)))
        if _is_litter(inner[-1]) or path.resolve() == skip:
            continue
        if path.is_symlink():
            yield File(inner, fault="It is a link, which could lead to anyone's work, and was not followed.")
        elif path.is_dir():
            yield from _folder(path, inner, skip)
        elif path.is_file():
            yield from _file(inner, path)


def _members(archive: zipfile.ZipFile, parts: Parts, allowance: _Allowance | None) -> Iterator[File]:
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        # Many programs write UTF-8 names without the flag that says so.
        raw = member.filename.encode("utf-8" if member.flag_bits & 0x800 else "cp437", "replace")
        path = _legible(raw, "cp437").replace("\\", "/")[:1000]
        names = [name for name in path.split("/") if name not in ("", ".", "..")]
        if not names or any(map(_is_litter, names)):
            continue
        if allowance:
            allowance["files"] -= 1
            if min(allowance.values()) < 0:
                most = f"{limits.ZIP_ENTRIES} files or {limits.ZIP_CONTENT // limits.MB} MB"
                yield File(parts, fault=f"The zip holds more than {most}.")
                return
        if path.endswith("/"):
            yield File((*parts, *names, ""))
        else:
            yield from _file((*parts, *names), (archive, member), allowance)


def _file(parts: Parts, origin: Any, allowance: _Allowance | None = None) -> Iterator[File]:
    """`origin` is a path, or a zip and one of its members."""
    suffix, on_disk = os.path.splitext(parts[-1])[1].lower(), isinstance(origin, Path)
    limit = limits.INNER_ZIP if suffix == ".zip" else limits.FILE
    size = stamp = origin.stat().st_size if on_disk else origin[1].file_size
    try:
        if size <= limits.FILE:
            stamp = zlib.crc32(origin.read_bytes()) if on_disk else origin[1].CRC
        if suffix not in (".zip", *_MAY_HOLD_CODE):
            packed = suffix in (".rar", ".7z", ".tar", ".gz", ".tgz")
            yield File(parts, None, "Of archives, only zips are read. Unpack it by hand." * packed, stamp)
        elif size > limit and not (on_disk and suffix == ".zip"):
            matters = suffix in (".zip", ".ipynb", ".py")
            yield File(parts, None, f"The file is larger than {limit // limits.MB} MB." * matters, stamp)
        elif suffix == ".zip" and sum(name.lower().endswith(".zip") for name in parts) > limits.ZIP_DEPTH:
            yield File(parts, None, f"It is inside more than {limits.ZIP_DEPTH} zips.", stamp)
        else:
            if allowance:
                allowance["bytes"] -= size
            with origin.open("rb") if on_disk else origin[0].open(origin[1]) as stream:
                if suffix != ".zip":
                    yield File(parts, stream.read(size), stamp=stamp)
                    return
                with zipfile.ZipFile(stream if on_disk else io.BytesIO(stream.read(size))) as archive:
                    yield File((*parts, ""))
                    full = {"bytes": limits.ZIP_CONTENT, "files": limits.ZIP_ENTRIES}
                    yield from _members(archive, parts, allowance or full)
    except Exception as error:  # each method of compression fails in a way of its own
        cause = "it has a password" if "password" in str(error) else error
        yield File(parts, None, f"The file cannot be read ({cause}).", stamp)


def decoded(data: bytes, legacy: str = "cp1252") -> Any:
    """The text is its `.unicode_markup`."""
    return UnicodeDammit(data or "", user_encodings=["utf-8", legacy])  # type: ignore[arg-type]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in _LITTER or name.endswith(("-checkpoint.ipynb", "-checkpoint.py"))


def _legible(name: bytes, legacy: str = "cp1252") -> str:
    """A name as its owner wrote it, in any locale, and with macOS's split accents joined."""
    return unicodedata.normalize("NFC", decoded(name, legacy).unicode_markup)
