"""A wheel holds the whole product, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FLIGHT = """
import jaxsim, jaxsim.optimize
from jaxsim.cli import main
print(jaxsim.__file__, jaxsim.optimize.__file__)
aircraft = jaxsim.load("trainer")
start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
flight = jaxsim.simulate(aircraft, start, seconds=1.0, record=["position/h-sl-ft"], engine="fused")
print(round(float(flight["position/h-sl-ft"][-1])))
main(["export", "trainer", "-o", "c"])
"""


@pytest.mark.slow
def test_a_wheel_flies_on_the_fused_back_end_and_exports_c(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, symlinks=True, ignore=unwanted)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")

    expected = {
        prefix + path.relative_to(ROOT).as_posix()
        for folder, prefix in (("jaxsim", ""), ("optimize", "jaxsim/"), ("parsers", "jaxsim/"))
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "-info/" not in name} == expected

    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", FLIGHT], cwd=tmp_path, env=environment, text=True
    ).splitlines()
    assert printed[0] == f"{site}/jaxsim/__init__.py {site}/jaxsim/optimize/__init__.py"
    assert printed[1] == "4000"
    assert list((tmp_path / "c").glob("*.c"))
