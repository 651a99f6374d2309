"""Every public name is documented in full, and the examples in docstrings run."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

from docs import build_api

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{module}.{name}": value
    for module in build_api.MODULES
    for name, value in build_api.public_objects(module)
}
WITH_EXAMPLES = sorted(
    ".".join(("jaxsim", *path.relative_to(ROOT).with_suffix("").parts)).replace("jaxsim.", "", n)
    for folder, n in (("jaxsim", 1), ("optimize", 0), ("parsers", 0))
    for path in (ROOT / folder).rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


def test_the_reference_is_up_to_date():
    assert build_api.PAGE.read_text("utf-8") == build_api.reference(), "run docs/build_api.py"


def test_every_public_name_documents_its_arguments():
    missing = {}
    for name, value in PUBLIC.items():
        text = build_api.docstring(value)
        if inspect.isclass(value):  # a subclass leaves the shared arguments to its base
            text += "".join(f"\n{build_api.docstring(base)}" for base in value.__mro__[1:-1])
        described = re.findall(r"\w+", " ".join(re.findall(r"^ {4}(\S[^:\n]*):", text, re.M)))
        lacking = [p.name for p in build_api.parameters(value) or () if p.name not in described]
        if lacking or not build_api.docstring(value):
            missing[name] = lacking or "a docstring"
    assert missing == {}


@pytest.mark.parametrize(
    "name", ["load", "load_controls", "simulate", "Case", "linearize", "margins", "optimize.tune"]
)
def test_the_main_names_have_an_example(name):
    assert ">>> " in build_api.docstring(PUBLIC[f"jaxsim.{name}"])


@pytest.mark.slow_except("simulation.case")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


def test_the_reference_names_no_path_of_the_installation():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert not re.search(r"Path\(['\"]|<module ", text)
