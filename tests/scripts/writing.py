"""Small scripts for the built-in trainer, and their runs in both simulators."""

import shutil

import jaxsim
from jaxsim.loading import locate
from tests.scripts import jsbsim_runs

CRUISE = "<altitude>4000</altitude><vc>90</vc><psi>1</psi><latitude>0.7</latitude>"


def event(when, sets, attributes="", inside=""):
    """Return an <event>. ``when`` is a time or a condition. A value may be the set's attributes."""
    condition = when if isinstance(when, str) else f"simulation/sim-time-sec ge {when}"
    values = {name: x if isinstance(x, str) else f'value="{x}"' for name, x in sets.items()}
    written = "".join(f'<set name="{name}" {value}/>' for name, value in values.items())
    return f"<event {attributes}><condition>{condition}</condition>{written}{inside}</event>"


def script_for(folder, initial, events, end, dt=1 / 120, edit=None, outputs="", aircraft="trainer"):
    """Write a script with a copy of its aircraft, laid out as JSBSim's are. Return its path."""
    main = locate(aircraft)
    home = shutil.copytree(main.parent, folder / "aircraft" / main.stem, dirs_exist_ok=True)
    if edit:
        (home / main.name).write_text(edit(main.read_text()))
    (home / "start.xml").write_text(f"<initialize>{initial}</initialize>")
    (path := folder / "scripts/test.xml").parent.mkdir(exist_ok=True)
    lines = [f'<runscript>\n<use aircraft="{main.stem}" initialize="start"/>{outputs}']
    lines += [f'<run end="{end}" dt="{dt!r}">', *events, "</run></runscript>"]
    path.write_text("\n".join(lines))
    return path


def both(path, record, folder, writes=False):
    script = jaxsim.load_script(path)
    theirs = jsbsim_runs.run(path, script.file.aircraft.path, folder / "jsbsim", record, writes)
    return script.run(record, folder=folder / "ours" if writes else None), theirs
