"""Write docs/api.md from the docstrings of the public names."""

import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    "jaxsim",
    "jaxsim.montecarlo",
    "jaxsim.optimize",
    "jaxsim.envs",
    "jaxsim.envs.multi",
    "jaxsim.scenario",
    "jaxsim.study",
    "jaxsim.export",
)

_INTRODUCTION = """# API reference

`python docs/build_api.py` writes this page from the docstrings, which `help(name)` also shows.
The tests run every example.
[Results](results.md) describes the files and plots of `jaxsim.report`.
"""
_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Yields|Raises|Example):\n((?: {4}.*\n|\n)+)", re.M
)


def public_objects(module_name: str) -> Iterator[tuple[str, Any]]:
    """Yield the module's public classes and functions, each class followed by its members."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isclass(value) or inspect.isfunction(value):
            yield name, value
        if inspect.isclass(value):
            yield from ((f"{name}.{n}", member) for n, member in _members(value, module.__all__))


def _members(kind: type, public: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield the methods and properties of a class, with those of its bases that aren't public."""
    members: dict[str, Any] = {}
    for base in kind.__mro__:
        if base is kind or (base.__module__.startswith("jaxsim") and base.__name__ not in public):
            members = members | {n: x for n, x in vars(base).items() if n not in members}
        else:
            break
    fields = getattr(kind, "__dataclass_fields__", ())
    for name, member in members.items():
        # An override with no docstring does what its public base class describes.
        is_override = any(name in vars(base) for base in kind.__mro__[1:]) and not docstring(member)
        if _function_of(member) and not (name.startswith("_") or name in fields or is_override):
            yield name, member


def _function_of(member: Any) -> Any:
    """Return the function behind a method or property, or None for any other attribute."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    member = getattr(member, "__func__", member)
    return member if inspect.isfunction(member) else None


def docstring(value: Any) -> str:
    """Return the object's own docstring, never an inherited one."""
    return inspect.cleandoc((_function_of(value) or value).__doc__ or "")


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """Return the arguments that a caller passes, or None if the object is not called."""
    if isinstance(value, property | cached_property):
        return None
    if inspect.isclass(value) and issubclass(value, BaseException | int | str):
        return None
    given = inspect.signature(_function_of(value) or value).parameters.values()
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in given
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_")
    ]


def _call(name: str, value: Any) -> str:
    if (given := parameters(value)) is None:
        return name
    text = f"{name}{inspect.Signature(given)}"
    text = re.sub(r"<function (\w+) at \w+>", r"\1", text).replace("<factory>", "...")
    text = re.sub(
        r"\w*Path\('.*?'\)", "...", text
    )  # a default path is particular to the installation
    return "\n".join(textwrap.wrap(text, 110, subsequent_indent="    "))


def _section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2]).strip()
    if title == "Example":
        return f"```pycon\n{body}\n```\n\n"
    if title in ("Returns", "Yields"):
        return f"**{title}:** {body}\n\n"
    items = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", body, flags=re.M)
    return f"**{'Arguments' if title == 'Args' else title}**\n\n{items}\n\n"


def reference() -> str:
    """Return the text of the page."""
    parts = [_INTRODUCTION]
    for module_name in MODULES:
        objects = list(public_objects(module_name))
        index = ", ".join(f"[`{name}`](#{name.lower()})" for name, _ in objects if "." not in name)
        parts.append(f"## {module_name}\n\n{docstring(importlib.import_module(module_name))}\n")
        parts.append(f"{index}\n")
        for name, value in objects:
            text = _SECTION.sub(_section, docstring(value) + "\n").replace("```", "\0")
            text = text.replace("``", "`").replace("\0", "```").strip()
            parts.append(f"{'####' if '.' in name else '###'} {name}\n")
            if parameters(value) is not None:
                parts.append(f"```text\n{_call(name, value)}\n```\n")
            parts.append(f"{text}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
