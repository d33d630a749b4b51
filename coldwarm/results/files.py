"""Read and write one result file."""

import codecs
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.results.model import FORMAT, Run

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32

T = TypeVar("T")

_LARGE = 2**18
_HEAD_BYTES = 4096
_TOO_DEEP = f"it nests deeper than the limit of {MAX_DEPTH} levels"
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Unreadable(BadInput):
    """A file that is damaged, past a limit, or no result file."""


class NewerFormat(BadInput):
    """A file from a later coldwarm. Skipping it would judge an old night as the newest."""


class _Header(msgspec.Struct):
    format: int


def read(path: Path) -> Run:
    return decode(read_bytes(path), Run, path)


def write(run: Run, path: Path) -> None:
    write_bytes(encode_readable(run), path)


def read_bytes(path: Path, skim: bool = False) -> bytes:
    """Return the JSON in a file, once it is known to be within the limits.

    Counting levels takes longer than skipping them, so `skim` leaves a large file to the decoder,
    whose own limit is higher.
    """
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe or a device has no size, and may have no end.
            data = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if max(size, len(data)) > MAX_BYTES:
        raise Unreadable(
            f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit of a result file. "
            "Split the suite over several runs."
        )
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unreadable(f"{path} is UTF-16 text. Save it as UTF-8.")
    data = data.removeprefix(codecs.BOM_UTF8)
    if not (skim and len(data) > _LARGE) and _too_deep(data):
        raise _damaged(path, _TOO_DEEP)
    return data


def read_head(path: Path) -> bytes:
    """Return enough of a file's beginning to tell what it is."""
    try:
        with open(path, "rb") as file:
            return file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise Unreadable(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def decode(data: bytes, view: type[T], path: Path) -> T:
    """Decode a result file as `view`, a type that holds the keys which the caller needs."""
    try:
        value = msgspec.json.decode(data, type=view)
    except RecursionError:
        raise _damaged(path, _TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if isinstance(error, msgspec.ValidationError):
            _check_format(_declared_format(data), path)
        raise _damaged(path, str(error) if data.strip() else "it is empty") from None
    _check_format(getattr(value, "format", None) or _declared_format(data), path)
    return value


def encode(document: object) -> bytes:
    try:
        return msgspec.json.encode(document) + b"\n"
    except UnicodeEncodeError:
        return msgspec.json.encode(_spell_surrogates(msgspec.to_builtins(document))) + b"\n"


def encode_readable(document: object, view: type = Run) -> bytes:
    """Encode a document, and make sure that the readers will take it."""
    data = encode(document)
    if len(data) > MAX_BYTES:
        raise ColdwarmError(
            f"The result was not written: it has {len(data) >> 20} MiB, and the limit of a result "
            f"file is {MAX_BYTES >> 20} MiB. Split the suite over several runs."
        )
    if _too_deep(data):
        raise ColdwarmError(f"The result was not written: {_TOO_DEEP}.")
    try:
        msgspec.json.decode(data, type=view)
    except msgspec.ValidationError as error:
        raise ColdwarmError(f"The result was not written, since it is invalid: {error}.") from None
    return data


def is_replaced(path: Path) -> bool:
    """Return whether writing to `path` would destroy what it holds."""
    return path.is_file() and _own_stream(path) is None


def write_bytes(data: bytes, path: Path) -> None:
    """Replace a file in one step, through a symlink; a pipe or a device is written in place."""
    try:
        if (descriptor := _own_stream(path)) is not None:
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif _is_special(path):
            path.write_bytes(data)
        else:
            target = Path(os.path.realpath(path))
            with staged(data, target.parent) as draft:
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                draft.replace(target)
    except OSError as error:
        raise ColdwarmError(cannot_write(path, error)) from None


def check_writable(path: Path) -> None:
    """Raise BadInput now, and not after measuring, if `path` cannot be written. Make its folder."""
    try:
        if path.is_dir():
            raise BadInput(f"{path} is a folder. Give the name of a file.")
        if _own_stream(path) is not None:
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise BadInput(f"Cannot write {path}: it is read-only. Choose another path.")
        if not _is_special(path):
            with staged(b"\n", Path(os.path.realpath(path)).parent):
                pass
    except OSError as error:
        raise BadInput(cannot_write(path, error)) from None


@contextmanager
def staged(data: bytes, folder: Path) -> Iterator[Path]:
    """Write and sync a hidden file in `folder`, which the caller renames or links into place."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".coldwarm-{uuid.uuid4().hex}.tmp"
    file = open(draft, "xb")  # noqa: SIM115  (only a file that was made is removed)
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def cannot_write(path: Path, error: OSError) -> str:
    full = "space" in str(error.strerror) or "quota" in str(error.strerror)
    cure = "Free some space, or choose another path" if full else "Choose another path"
    return f"Cannot write {path}: {error.strerror}. {cure}."


def _own_stream(path: Path) -> int | None:
    """Return 1 or 2 if `path` is our own output. That may be a log, which must not be replaced."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


def _is_special(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _too_deep(data: bytes) -> bool:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # This removes the innermost level.
    return b"[]" in brackets or b"[" * (MAX_DEPTH + 1) in brackets


def _declared_format(data: bytes) -> int:
    try:
        return msgspec.json.decode(data, type=_Header).format
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return FORMAT


def _check_format(declared: int, path: Path) -> None:
    if declared > FORMAT:
        raise NewerFormat(
            f"{path} is in format {declared}, and this coldwarm reads up to format {FORMAT}. "
            "Upgrade coldwarm."
        )
    if declared < 1:
        raise _damaged(path, f"there is no format {declared}")


def _damaged(path: Path, why: str) -> Unreadable:
    return Unreadable(
        f"{path} is damaged or is no coldwarm result ({why}). Restore it, or measure again."
    )


def _spell_surrogates(value: Any) -> Any:
    """Escape lone surrogates, which JSON lacks. They come from names that are not UTF-8."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, dict):
        return {_spell_surrogates(key): _spell_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_surrogates(item) for item in value]
    return value
