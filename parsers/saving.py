"""Saving of an edited model to a folder, in the layout that JSBSim loads."""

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
from jaxsim.parsers.writing import OVERWRITE_ADVICE, check_target, is_unchanged_output, writing_all

_NO_BOUND = 1e30


@dataclass(frozen=True)
class SavePlan:
    """The files to write, keyed by their destinations. Files that are up to date are omitted."""

    documents: dict[Path, bytes]
    copies: dict[Path, Path]  # the other files in the aircraft's folder, such as initial conditions
    links: dict[Path, Path]
    modes: dict[Path, int]


def save(model: Description, edits: list[Edit], folder: Path, overwrite: bool) -> Path:
    """Save the edited model, and return the path of its main file.

    Nothing is written unless every file may be written.
    """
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
    return _destination_folder(model, folder) / model.entry.name


def plan_saving(model: Description, edits: list[Edit], folder: Path, overwrite: bool) -> SavePlan:
    """Return what ``save`` would write, or raise ``ModelError`` if any of it is not allowed."""
    destination, documents, sources = _destination_folder(model, folder), {}, {}
    if is_in_place(model, folder) and not overwrite:
        raise _own_file_error(destination / model.entry.name)
    stock = stock_root()
    for path, content in edited_documents(model, edits).items():
        target = Path(os.path.normpath(destination / model.relative_paths[path]))
        is_changed = content != model.documents[path].content
        is_outside = not target.absolute().is_relative_to(os.path.abspath(folder))
        if is_outside and is_changed:
            cause = f"this file's include path leads out of {folder}, so it can't be saved there"
            raise ModelError(cause, Source(path))
        # JSBSim finds its stock engines and systems itself, so unchanged ones aren't copied.
        shared = stock and path.is_relative_to(stock) and not path.is_relative_to(model.folder)
        if is_changed or not (shared or is_outside):
            documents[target], sources[target] = content, path
    others = {} if is_in_place(model, folder) else dict(_other_files(model, destination))
    links = {
        path: link
        for path, source in others.items()
        if (link := _internal_link_target(model, source))
    }
    # A document that was read through a symlink is saved through that link, so the link's target
    # must not be copied as well.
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
        is_own = path.exists() and any(
            s.exists() and path.samefile(s) for s in model.relative_paths
        )
        if is_own and not overwrite:
            raise _own_file_error(path)
        check_target(path, overwrite)
    return plan


def edited_documents(model: Description, edits: list[Edit]) -> dict[Path, bytes]:
    """Return the edited content of each of the model's files, keyed by its original path."""
    edits = [*edits, *_missing_bounds(model)]
    for edit in edits:
        if edit.site.path not in model.documents:
            cause = f"only parameters in {model.path} can be saved, not those of its airframe"
            raise ModelError(cause, Source(edit.site.path))
    return {
        path: apply_edits(
            document, [e for e in edits if e.site.path == path and not e.is_as_written]
        )
        for path, document in model.documents.items()
    }


def is_in_place(model: Description, folder: Path) -> bool:
    """Return whether saving to ``folder`` would change the model's own files."""
    main = _destination_folder(model, folder) / model.entry.name
    return main.exists() and model.entry.exists() and main.samefile(model.entry)


def _own_file_error(path: Path) -> ModelError:
    cause = f"this is one of the model's own files; save to another folder, or {OVERWRITE_ADVICE}"
    return ModelError(cause, Source(path))


def _destination_folder(model: Description, folder: Path) -> Path:
    """Return the folder that the model's main file is saved in."""
    return Path(os.path.normpath(folder / model.path.stem if model.is_aircraft else folder))


def _mode(source: Path) -> int:
    return stat.S_IMODE(source.stat().st_mode) if source.exists() else 0o644


def _missing_bounds(model: Description) -> list[Edit]:
    """Return edits that give each one-sided ``<clipto>`` its other bound.

    JSBSim clips only if both bounds are given, and it must behave like the model that was tuned.
    """
    clips = {component.clip for component in model.components if component.clip}
    return [
        AddChild(clip.site, _NO_BOUND, tag="max")
        if clip.low
        else AddChild(clip.site, -_NO_BOUND, tag="min")
        for clip in clips
        if None in (clip.low, clip.high) and clip.site.path in model.documents
    ]


def _other_files(model: Description, destination: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the destination and source of each file in the aircraft's own folder, if it has one.

    Hidden files are skipped, and so are earlier saves and their reports.
    """
    source, name = model.folder.resolve(), model.path.stem
    if not model.is_aircraft or source.name != name:
        return
    for root, folders, files in os.walk(source):
        current = Path(root)
        nested = current / name
        contains_save = (nested / model.path.name).is_file() or nested == destination.resolve()
        folders[:] = [x for x in folders if x[0] != "." and not (contains_save and x == name)]
        for entry in (*files, *(x for x in folders if (current / x).is_symlink())):
            is_report = (
                contains_save
                and entry.startswith(f"{name}-")
                and is_unchanged_output(current / entry)
            )
            if entry[0] != "." and not is_report:
                yield destination / current.relative_to(source) / entry, current / entry


def _internal_link_target(model: Description, path: Path) -> Path | None:
    """Return a symlink's relative target if it is inside the aircraft's folder, or else None.

    Links that point outside the folder are copied as files.
    """
    if path.is_symlink() and path.resolve().is_relative_to(model.folder.resolve()):
        return Path(os.path.relpath(path.resolve(), path.parent))
    return None
