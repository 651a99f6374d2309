"""Writes an edited model to a folder, in the layout that JSBSim loads."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from jaxsim.parsers.edits import AddChild, Edit, apply_edits
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.model import Description
from jaxsim.parsers.reader import stock_root

_NO_BOUND = 1e30
_MARK = 9.87654321e-123  # stands where a number may differ
_ANY_NUMBER = rb"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?\s*"


def save(model: Description, edits: list[Edit], folder: Path, overwrite: bool) -> Path:
    """Returns the path of the main file. Nothing is written unless all of it may be."""
    files = planned_files(model, edits, folder, overwrite)
    for path, content in files.items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return _home(model, folder) / model.path.name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of ``path`` only once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def planned_files(
    model: Description, edits: list[Edit], folder: Path, overwrite: bool
) -> dict[Path, bytes]:
    """What ``save`` would write, or the reason why it wouldn't."""
    home = _home(model, folder)
    edits = [*edits, *_missing_bounds(model)]
    for edit in edits:
        if edit.site.path not in model.documents:
            cause = f"only numbers in {model.path} can be saved, not those of its airframe"
            raise ModelError(cause, Source(edit.site.path))
    files = {home / place: path.read_bytes() for place, path in _other_files(model, folder).items()}
    stock, marked = stock_root(), {}
    for path, document in model.documents.items():
        own = [edit for edit in edits if edit.site.path == path]
        content = apply_edits(document, [edit for edit in own if not edit.is_as_written])
        target = Path(os.path.normpath(home / model.places[path]))
        outside = not target.absolute().is_relative_to(os.path.abspath(folder))
        if outside and content != document.content:
            cause = f"is included by a path that leads out of {folder}, so it can't be saved there"
            raise ModelError(cause, Source(path))
        # JSBSim finds its own engines and systems without our help.
        shared = stock and path.is_relative_to(stock) and not path.is_relative_to(model.path.parent)
        if content != document.content or not (shared or outside):
            files[target] = content
            marked[target] = apply_edits(document, [replace(edit, value=_MARK) for edit in own])
    if not overwrite:
        _refuse_to_overwrite(model, files, marked)
    return files


def _home(model: Description, folder: Path) -> Path:
    return Path(os.path.normpath(folder / model.path.stem if model.is_aircraft else folder))


def _missing_bounds(model: Description) -> list[Edit]:
    """JSBSim clips only with both bounds, and must fly what was tuned."""
    clips = {component.clip for component in model.components if component.clip}
    return [
        AddChild(clip.site, _NO_BOUND, tag="max")
        if clip.low
        else AddChild(clip.site, -_NO_BOUND, tag="min")
        for clip in clips
        if None in (clip.low, clip.high) and clip.site.path in model.documents
    ]


def _other_files(model: Description, folder: Path) -> dict[Path, Path]:
    """The rest of the aircraft's folder, if it has one of its own: initial conditions and such."""
    source = model.path.parent.resolve()
    if not model.is_aircraft or source.name != model.path.stem:
        return {}
    output = folder if folder.resolve().parent.is_relative_to(source) else _home(model, folder)
    return {
        path.relative_to(source): path
        for path in source.rglob("*")
        if path.is_file()
        and not path.is_relative_to(output.resolve())
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
    }


def _differs_beyond_marks(old: bytes, marked: bytes) -> bool:
    old, marked = old.replace(b"\0", b""), marked.replace(b"\0", b"")  # UTF-16's other halves
    pieces = marked.split(repr(_MARK).encode())
    return not re.fullmatch(_ANY_NUMBER.join(map(re.escape, pieces)), old)


def _refuse_to_overwrite(
    model: Description, files: dict[Path, bytes], marked: dict[Path, bytes]
) -> None:
    """An earlier save of the same numbers may be replaced. Any other file is somebody's work."""
    for path, content in files.items():
        if not path.exists():
            continue
        if any(source.exists() and path.samefile(source) for source in model.places):
            problem = "is one of the model's own files"
        elif (old := path.read_bytes()) != content and _differs_beyond_marks(
            old, marked.get(path, content)
        ):
            problem = "exists, and differs in more than the numbers being saved"
        else:
            continue
        cause = f"{problem}; save to another folder, or overwrite it (--force, overwrite=True)"
        raise ModelError(cause, Source(path))
