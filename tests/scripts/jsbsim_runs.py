"""Runs a script in the ``jsbsim`` package, on a copy that opens no socket.

It runs as a program of its own, so that JSBSim's notices can be read from its standard output.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jsbsim
import numpy as np
from lxml import etree

STOCK = Path(jsbsim.get_default_root_dir())
TRIM_MODES = {"longitudinal": 0, "full": 1, "ground": 2, "1": 2, "pullup": 3, "turn": 5}


class Ran(NamedTuple):
    time: np.ndarray
    records: dict
    firings: dict  # each event's times, by its number
    files: list


def _own_outputs(tree, names, writes):
    """Remove the inputs, and make every output a CSV file of our own."""
    for element in tree.xpath("/*/input"):
        tree.getroot().remove(element)
    for element in tree.xpath("/*/output"):
        if not element.get("type"):
            assert element.get("file") == "unitconversions.xml"  # it only has templates
            continue
        is_file = element.get("type") in ("CSV", "TABULAR")
        names.append(f"output-{len(names)}.csv")
        rate = element.get("rate", "1") if writes and is_file else "0"
        element.attrib.update({"type": "CSV", "name": names[-1], "rate": rate})


def run(script, aircraft_file, folder, record, writes=False):
    """Run a script as the jsbsim command does, and record after every frame."""
    home, names = folder / "aircraft" / aircraft_file.stem, []
    shutil.copytree(aircraft_file.parent, home)
    shutil.copytree(STOCK / "scripts", folder / "scripts", ignore=shutil.ignore_patterns("[!u]*"))
    aircraft, tree = etree.parse(aircraft_file), etree.parse(script)
    initialize = tree.find("use").get("initialize").removesuffix(".xml") + ".xml"
    if not (home / initialize).exists():
        shutil.copy(script.with_name(initialize), home)
    for each in (aircraft, tree):
        _own_outputs(each, names, writes)
    for event in tree.iterfind("run/event"):
        for notify in event.findall("notify"):
            event.remove(notify)
        etree.SubElement(event, "notify")
    aircraft.write(home / aircraft_file.name)
    tree.write(folder / "scripts/subject.xml")
    mode = TRIM_MODES.get(etree.parse(home / initialize).findtext("trim", "").strip().lower(), -1)
    command = [sys.executable, __file__, str(mode), *record]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    firings = {}
    plain = re.sub("\x1b[^m]*m", "", printed)
    for number, time in re.findall(r"\(Event (\d+)\) executed at time: (\S+)", plain):
        firings.setdefault(int(number), []).append(float(time))
    time, *columns = np.load(folder / "records.npy")
    return Ran(time, dict(zip(record, columns, strict=True)), firings, [folder / n for n in names])


def main(mode, record):
    fdm = jsbsim.FGFDMExec(str(Path.cwd()))
    fdm.set_engine_path(str(STOCK / "engine"))
    fdm.set_systems_path(str(STOCK / "systems"))
    assert fdm.load_script("scripts/subject.xml")
    fdm.run_ic()
    try:
        if mode >= 0:
            fdm.do_trim(mode)
    except jsbsim.TrimFailureError:
        pass
    node = fdm.get_property_manager().get_node
    getters = [node(name).get_double_value for name in ("simulation/sim-time-sec", *record)]
    rows, goes_on = [], True
    while goes_on:
        goes_on = fdm.run()
        rows.append([getter() for getter in getters])
    np.save("records.npy", np.transpose(rows))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
