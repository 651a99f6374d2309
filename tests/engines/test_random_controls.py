"""Random control files: both engines, and JSBSim, give the same."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import jaxsim
from tests import oracle
from tests.controls.samples import TRAVERSE, signals

MOST_COMPONENTS = 10

number = st.integers(-30, 30).map(lambda n: f"{n / 10 + 0.013:.3f}")
positive = st.integers(1, 90).map(lambda n: f"{n / 10 + 0.007:.3f}")
# Any component's output, so that some are read before they are written.
signal = st.tuples(
    st.sampled_from(["", "-"]),
    st.sampled_from(["t/a", "t/b", "t/c", *(f"t/n{i}" for i in range(MOST_COMPONENTS))]),
).map("".join)
param = number | signal


def tag(name, content, attributes=""):
    return content.map(lambda text: f"<{name}{attributes}>{text}</{name}>")


def joined(*parts):
    return st.tuples(*parts).map("".join)


def maybe(part):
    return st.just("") | part


def some(part, fewest=1, most=3):
    return st.lists(part, min_size=fewest, max_size=most).map("".join)


source = tag("input", signal)
delay = maybe(tag("delay", st.integers(0, 5).map(str), ' type="frames"'))
table = st.builds(
    lambda key, keys, values: (
        f"<table><independentVar>{key}</independentVar><tableData>"
        + "\n".join(f"{k / 37} {v}" for k, v in zip(sorted(keys), values, strict=False))
        + "</tableData></table>"
    ),
    signal,
    st.sets(st.integers(-99, 99), min_size=2, max_size=40),
    st.lists(number, min_size=40, max_size=40),
)
expression = st.recursive(
    tag("p", signal) | tag("v", number) | table,
    lambda inner: st.one_of(
        *(
            tag(name, some(inner, 2))
            for name in ("sum", "difference", "product", "min", "max", "avg")
        ),
        *(tag(name, inner) for name in ("sin", "cos", "atan", "abs")),
        tag("quotient", joined(inner, tag("v", positive))),
        tag("ifthen", joined(tag("lt", joined(inner, tag("v", number))), inner, inner)),
    ),
    max_leaves=5,
)
comparison = st.builds("{} {} {}\n".format, signal, st.sampled_from(["lt", "ge", "GT"]), number)
conditions = st.recursive(
    some(comparison),
    lambda inner: joined(comparison, tag("test", inner, ' logic="OR"')),
    max_leaves=2,
)
BODIES = {
    "summer": joined(some(source), maybe(tag("bias", number))),
    "pure_gain": joined(source, tag("gain", param)),
    "scheduled_gain": joined(source, table),
    "deadband": joined(source, tag("width", positive)),
    "lag_filter": joined(source, tag("c1", positive)),
    "washout_filter": joined(source, tag("c1", positive)),
    "lead_lag_filter": joined(source, *(tag(f"c{i}", positive) for i in range(1, 5))),
    "second_order_filter": joined(source, *(tag(f"c{i}", positive) for i in range(1, 7))),
    "pid": joined(
        source, tag("kp", param), tag("ki", number), maybe(tag("trigger", st.just("t/flag")))
    ),
    "integrator": joined(source, tag("c1", number)),
    "kinematic": joined(source, st.just(TRAVERSE)),
    "actuator": joined(
        source,
        *(maybe(tag(name, positive)) for name in ("lag", "rate_limit", "hysteresis_width")),
        delay,
    ),
    "sensor": joined(
        source, *(maybe(tag(n, positive)) for n in ("lag", "drift_rate", "gain")), delay
    ),
    "switch": joined(
        some(st.builds('<test value="{}">{}</test>'.format, param, conditions)),
        param.map('<default value="{}"/>'.format),
    ),
    "fcs_function": tag("function", expression),
}
# Every output is clipped, and feedback is short-lived, so that rounding can't grow into chaos.
clip = st.just("<clipto><min>-1.51</min><max>1.93</max></clipto>")
component = st.one_of(
    tag(name, joined(body, clip), ' name="NAME"') for name, body in BODIES.items()
)


@given(st.lists(component, min_size=4, max_size=MOST_COMPONENTS), st.integers(0, 99))
def test_engines_and_jsbsim_agree(system, float64, components, seed):
    text = "\n".join(part.replace("NAME", f"t/n{i}") for i, part in enumerate(components))
    text = re.sub(r"t/n(\d)", lambda m: f"t/n{int(m[1]) % len(components)}", text)
    path = system(text + '<summer name="t/all"><input>t/a</input></summer>')
    controls = jaxsim.load_controls(path)
    inputs = {name: v for name, v in signals(30, seed).items() if controls.reads(name)}

    def on(engine):
        def loss(a):
            outputs = controls.replay(inputs | {"t/a": a}, engine=engine)
            return sum(jnp.sin(values).sum() for values in outputs.values()), outputs

        return jax.jit(jax.grad(loss, has_aux=True))(inputs["t/a"])

    (slope, outputs), (fused_slope, fused_outputs) = on("scan"), on("fused")
    oracle.assert_agree(fused_outputs, outputs)
    np.testing.assert_allclose(fused_slope, slope, rtol=1e-7, atol=1e-7)
    oracle.assert_agree(outputs, oracle.replay(path, inputs, list(outputs)))
