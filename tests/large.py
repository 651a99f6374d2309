"""The trainer with a system of any size, in the mix of components that real aircraft have."""

import shutil

import numpy as np

from jaxsim.loading import locate

_CLIP = "<clipto><min>-2</min><max>2</max></clipto>"
_SHARES = {
    "fcs_function": 27,
    "summer": 16,
    "switch": 16,
    "aerosurface_scale": 10,
    "pure_gain": 8,
    "kinematic": 6,
    "scheduled_gain": 5,
    "lag_filter": 5,
    "actuator": 4,
    "pid": 3,
}


def write_aircraft(folder, components, seed=0):
    """Each component reads earlier ones, and now and then a later one. All reach the elevator."""
    rng = np.random.default_rng(seed)
    sensed = ["attitude/phi-rad", "velocities/q-rad_sec", "aero/alpha-rad", "fcs/elevator-cmd-norm"]
    kinds = rng.choice(list(_SHARES), components, p=np.array(list(_SHARES.values())) / 100)
    lines = ['<system name="large">']
    for place, kind in enumerate(kinds):

        def signal(place=place):
            if place < 4 or rng.random() < 0.1:
                return rng.choice(sensed)
            return f"large/n{rng.integers(components if rng.random() < 0.02 else place)}"

        lines += ['<channel name="part">'] * (place % 50 == 0)
        lines.append(f'<{kind} name="large/n{place}">{_body(kind, signal, rng)}{_CLIP}</{kind}>')
        lines += ["</channel>"] * (place % 50 == 49 or place == components - 1)
    inputs = "".join(f"<input>large/n{place}</input>" for place in range(components))
    lines.append(
        f'<channel name="all"><summer name="large/sum">{inputs}</summer>'
        f'<pure_gain name="large/out"><input>large/sum</input><gain>{0.01 / components}</gain>'
        "<output>fcs/pitch-trim-cmd-norm</output></pure_gain></channel></system>"
    )
    home = shutil.copytree(locate("trainer").parent, folder / "trainer")
    (home / "large.xml").write_text("\n".join(lines))
    main = home / "trainer.xml"
    main.write_text(main.read_text().replace("<autopilot ", '<system file="large"/><autopilot '))
    return main


def _body(kind, signal, rng):
    def number(low=-1, high=1):
        return f"{rng.uniform(low, high):.3f}"

    def table():
        rows = "\n".join(f"{key:.2f} {number()}" for key in np.linspace(-2, 2, rng.integers(2, 12)))
        key = f"<independentVar>{signal()}</independentVar>"
        return f"<table>{key}<tableData>{rows}</tableData></table>"

    def switch():
        tests = (f"{signal()} gt {number()}\n{signal()} lt {number()}" for _ in range(2))
        cases = "".join(f'<test value="{signal()}">{test}</test>' for test in tests)
        return f'{cases}<default value="{number()}"/>'

    def function():
        term = rng.choice([table(), f"<sin><p>{signal()}</p></sin>", f"<p>{signal()}</p>"])
        product = f"<product><p>{signal()}</p><v>{number()}</v></product>"
        return f"<function><sum>{product}{term}</sum></function>"

    source = f"<input>{signal()}</input>"
    ends = [f"<setting><position>{p}</position><time>{number(1, 3)}</time></setting>" for p in "01"]
    return {
        "fcs_function": function,
        "summer": lambda: f"{source}<input>-{signal()}</input><bias>{number()}</bias>",
        "switch": switch,
        "aerosurface_scale": lambda: (
            f"{source}<range><min>-1</min><max>{number(0.5)}</max></range>"
        ),
        "pure_gain": lambda: f"{source}<gain>{number()}</gain>",
        "kinematic": lambda: f"{source}<traverse>{''.join(ends)}</traverse>",
        "scheduled_gain": lambda: source + table(),
        "lag_filter": lambda: f"{source}<c1>{number(1, 9)}</c1>",
        "actuator": lambda: f"{source}<lag>{number(9, 30)}</lag><rate_limit>2</rate_limit>",
        "pid": lambda: f"{source}<kp>{number()}</kp><ki>{number()}</ki>",
    }[kind]()
