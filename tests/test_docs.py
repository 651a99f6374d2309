"""The examples, and each page's Python and TOML, run as they are written."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from jaxsim.scenario import load_scenario

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_batch_example():
    flights = runpy.run_path(f"{ROOT}/examples/batch.py")["flights"]
    assert flights["position/h-sl-ft"].shape == (4096, 60)
    assert not flights.stopped.any()


@pytest.mark.slow
def test_the_tuning_example():
    result = runpy.run_path(f"{ROOT}/examples/tune.py")["result"]
    assert result.after.cost < 0.6 * result.before.cost
    assert Path("tuned/trainer/autopilot.xml").exists()


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs(page):
    code = "\n".join(blocks(page, "python"))
    if "import torch" in code:
        pytest.importorskip("torch", reason="PyTorch is too large to be a test dependency")
    exec(code, {})


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "toml")], ids=lambda p: p.name)
def test_a_pages_scenario_flies(page):
    Path("page.toml").write_text("\n".join(blocks(page, "toml")))
    (flights,) = load_scenario("page.toml").batches(4)
    assert not flights.stopped.any()


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}

    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (name or page.name)
            assert target.exists(), (page.name, name)
            assert target.suffix != ".md" or anchor in anchors(target), (page.name, name, anchor)


def test_importing_jaxsim_loads_nothing_heavy():
    modules = subprocess.check_output(
        [sys.executable, "-c", "import jaxsim, sys; print(*sys.modules)"]
    )
    assert {"optax", "matplotlib", "pydantic", "typer", "jsbsim"}.isdisjoint(
        modules.decode().split()
    )


def test_the_properties_that_the_reference_names_exist(trainer):
    text = (ROOT / "docs/properties.md").read_text(encoding="utf-8").partition("## To set")[2]
    named = {name for name in re.findall(r"`(\w[^` ]*/[^` ]*)`", text) if name[:3] != "ic/"}
    assert len(named) > 40
    assert named - set(trainer.properties) == set()
