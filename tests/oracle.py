"""The ``jsbsim`` package as the reference, frame for frame.

It only ever runs copies without the top-level <input> and <output>, which open sockets and files.
"""

import os
import pickle
import shutil
import tempfile
import warnings
from pathlib import Path

import jsbsim
import numpy as np
from lxml import etree

from jaxsim.loading import locate

STOCK = Path(jsbsim.get_default_root_dir())
DT = 1 / 120

_HOST = """<fdm_config name="host" version="2.0" release="PRODUCTION">
  <metrics><wingarea>1</wingarea><wingspan>1</wingspan><chord>1</chord></metrics>
  <mass_balance><ixx>1</ixx><iyy>1</iyy><izz>1</izz><emptywt>1</emptywt>
    <location name="CG" unit="IN"><x>0</x><y>0</y><z>0</z></location></mass_balance>
  <ground_reactions/><aerodynamics/><{tag} file="subject.xml"/>
</fdm_config>"""


def _open(aircraft_path, name, dt):
    jsbsim.FGJSBBase().debug_lvl = 0
    fdm = jsbsim.FGFDMExec(str(STOCK))
    fdm.set_aircraft_path(str(aircraft_path))
    fdm.set_output_path(str(aircraft_path))
    fdm.set_dt(dt)  # before loading: components keep the step that they were loaded with
    assert fdm.load_model(name), f"JSBSim could not load {name}"
    return fdm


def load(aircraft, dt=DT, change=None):
    """A fresh JSBSim for a name or a path. ``change`` may edit the copy of its folder."""
    source = locate(aircraft)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(source.parent, Path(scratch) / source.stem))
        tree = etree.parse(folder / source.name)
        for element in tree.xpath("/*/input | /*/output"):
            tree.getroot().remove(element)
        tree.write(folder / source.name)
        if change:
            change(folder)
        return _open(scratch, source.stem, dt)


def tapping(path, names):
    """A ``change`` that latches ``names`` as tap/n0, tap/n1..., just as the controls start."""

    def change(folder):
        tree = etree.parse(folder / path.name)
        taps = (
            f'<function name="tap/n{i}"><p>{name}</p></function>' for i, name in enumerate(names)
        )
        tree.getroot().insert(0, etree.fromstring(f'<system name="taps">{"".join(taps)}</system>'))
        tree.write(folder / path.name)

    return change


def trimmed(aircraft, conditions, dt=DT, change=None):
    fdm = load(aircraft, dt, change)
    for name, value in conditions.items():
        fdm[name] = value
    fdm.run_ic()
    fdm["propulsion/set-running"] = -1
    for name, value in conditions.items():
        if "mixture" in name:  # starting the engines made it rich
            fdm[name] = value
    fdm.do_trim(1)
    return fdm


def run(fdm, inputs, record, steps=None, every=1):
    """Sets row k of the inputs, runs a frame, and reads row k of the result."""
    steps = steps or max(np.size(column) for column in inputs.values())
    columns = {name: np.broadcast_to(column, steps) for name, column in inputs.items()}
    manager = fdm.get_property_manager()
    assert all(manager.hasNode(name) for name in (*inputs, *record))
    rows = []
    for k in range(steps):
        for name, column in columns.items():
            fdm[name] = column[k]
        fdm.run()
        if (k + 1) % every == 0:
            rows.append([fdm[name] for name in record])
    return dict(zip(record, np.array(rows).T, strict=True))


def in_a_copy(function):
    """Calls a function in a fork of this process, so that any JSBSim in it stays as it is."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(
        action="ignore"
    ):  # JAX warns of a fork, but the copy never uses it
        child = os.fork()
    if not child:
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pickle.load(pipe)
    os.waitpid(child, 0)
    return result


def start_without_controls(fdm):
    """While JSBSim holds, its start-up passes skip the controls."""
    fdm.hold()
    fdm.run_ic()
    fdm.resume()


def replay(path, inputs, record, dt=DT):
    """One control file in an empty aircraft, from the state that loading leaves."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "host"
        folder.mkdir()
        shutil.copy(path, folder / "subject.xml")
        (folder / "host.xml").write_text(_HOST.format(tag=etree.parse(path).getroot().tag))
        fdm = _open(scratch, "host", dt)
    fdm["ic/h-sl-ft"] = 10_000.0
    start_without_controls(fdm)
    fdm["forces/hold-down"] = 1
    return run(fdm, inputs, record)


def assert_agree(ours, theirs, tolerance=1e-9):
    """To ``tolerance`` in |error|/(1 + |value|), with inf and NaN in the same places."""
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, tolerance, tolerance, err_msg=name)
