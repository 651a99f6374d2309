"""Writes an edited model to a folder, in the layout that JSBSim loads."""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.description import Description
from jaxsim.parsers.edits import AddChild, Edit, apply_edits
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.reader import stock_root
from jaxsim.parsers.writing import FORCE, check_target, is_ours, writing_all

_NO_BOUND = 1e30


@dataclass(frozen=True)
class SavePlan:
    """By the path to write. Whatever is there already as it should be is left out."""

    documents: dict[Path, bytes]
    copies: dict[Path, Path]  # the rest of the aircraft's folder, such as initial conditions
    links: dict[Path, Path]
    modes: dict[Path, int]


def save(model: Description, edits: list[Edit], folder: Path, overwrite: bool) -> Path:
    """Returns the path of the main file. Nothing is written unless all of it may be."""
    plan = plan_saving(model, edits, folder, overwrite)
    for path, target in plan.links.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    contents: dict[Path, Path | bytes] = {**plan.copies, **plan.documents}
    with writing_all(list(contents), overwrite) as partials:
        for partial, (path, content) in zip(partials, contents.items(), strict=True):
            if isinstance(content, bytes):
                partial.write_bytes(content)
            else:
                shutil.copyfile(content, partial)
            partial.chmod(plan.modes[path] | stat.S_IWUSR)
    return _home(model, folder) / model.path.name


def plan_saving(model: Description, edits: list[Edit], folder: Path, overwrite: bool) -> SavePlan:
    """What ``save`` would write; it raises if that is not allowed."""
    home, documents, sources = _home(model, folder), {}, {}
    if is_in_place(model, folder) and not overwrite:
        raise _own_file(home / model.path.name)
    stock = stock_root()
    for path, content in edited_documents(model, edits).items():
        target = Path(os.path.normpath(home / model.places[path]))
        is_changed = content != model.documents[path].content
        is_outside = not target.absolute().is_relative_to(os.path.abspath(folder))
        if is_outside and is_changed:
            cause = f"is included by a path that leads out of {folder}, so it can't be saved there"
            raise ModelError(cause, Source(path))
        # JSBSim finds its own engines and systems without our help.
        shared = stock and path.is_relative_to(stock) and not path.is_relative_to(model.path.parent)
        if is_changed or not (shared or is_outside):
            documents[target], sources[target] = content, path
    others = {} if is_in_place(model, folder) else dict(_other_files(model, home))
    links = {path: link for path, source in others.items() if (link := _inner_link(model, source))}
    # A document that is reached through a link is written to the link's end, as no copy then is.
    written = {path.resolve() for path in sources.values()}
    copies = {
        path: source
        for path, source in others.items()
        if path not in links and path not in documents
        if source.is_file() and (source.is_symlink() or source not in written)
    }
    plan = SavePlan(
        {
            path: x
            for path, x in documents.items()
            if not (path.is_file() and path.read_bytes() == x)
        },
        {path: x for path, x in copies.items() if not (path.is_file() and filecmp.cmp(x, path))},
        {path: link for path, link in links.items() if not os.path.lexists(path)},
        {path: _mode(source) for path, source in (copies | sources).items()},
    )
    for path in (*plan.documents, *plan.copies):
        is_own = path.exists() and any(s.exists() and path.samefile(s) for s in model.places)
        if is_own and not overwrite:
            raise _own_file(path)
        check_target(path, overwrite)
    return plan


def edited_documents(model: Description, edits: list[Edit]) -> dict[Path, bytes]:
    """The content of each of the model's files, by the path that it was read from."""
    edits = [*edits, *_missing_bounds(model)]
    for edit in edits:
        if edit.site.path not in model.documents:
            cause = f"only numbers in {model.path} can be saved, not those of its airframe"
            raise ModelError(cause, Source(edit.site.path))
    return {
        path: apply_edits(
            document, [e for e in edits if e.site.path == path and not e.is_as_written]
        )
        for path, document in model.documents.items()
    }


def is_in_place(model: Description, folder: Path) -> bool:
    """Whether saving to this folder would change the model's own files."""
    main = _home(model, folder) / model.path.name
    return main.exists() and model.path.exists() and main.samefile(model.path)


def _own_file(path: Path) -> ModelError:
    cause = f"is one of the model's own files; save to another folder, or {FORCE}"
    return ModelError(cause, Source(path))


def _home(model: Description, folder: Path) -> Path:
    return Path(os.path.normpath(folder / model.path.stem if model.is_aircraft else folder))


def _mode(source: Path) -> int:
    return stat.S_IMODE(source.stat().st_mode) if source.exists() else 0o644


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


def _other_files(model: Description, home: Path) -> Iterator[tuple[Path, Path]]:
    """Each place in the copy with its source, if the aircraft has a folder of its own.

    Hidden files are left out, and so are earlier saves and their reports.
    """
    source, name = model.path.parent.resolve(), model.path.stem
    if not model.is_aircraft or source.name != name:
        return
    for root, folders, files in os.walk(source):
        here = Path(root)
        holds_save = (here / name / model.path.name).is_file() or here / name == home.resolve()
        folders[:] = [x for x in folders if x[0] != "." and not (holds_save and x == name)]
        for entry in (*files, *(x for x in folders if (here / x).is_symlink())):
            is_report = holds_save and entry.startswith(f"{name}-") and is_ours(here / entry)
            if entry[0] != "." and not is_report:
                yield home / here.relative_to(source) / entry, here / entry


def _inner_link(model: Description, path: Path) -> Path | None:
    """What a link says, if it stays within the aircraft's folder. Others are copied as files."""
    if path.is_symlink() and path.resolve().is_relative_to(model.path.parent.resolve()):
        return Path(os.path.relpath(path.resolve(), path.parent))
    return None
