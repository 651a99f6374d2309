"""Mistakes that JSBSim silently ignores are reported with their line and the likely fix."""

import re

import pytest
from lxml import etree

import jaxsim
from jaxsim.report.diagram import draw_signal_flow
from tests.controls.samples import COMPONENTS, RANGE, TABLE, A, each

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")


@pytest.mark.parametrize(
    ("components", "message"),
    [
        (each("switch", '<defualt value="1"/>'), "<defualt> has no .* did you mean <default>"),
        (each("switch", "<default>3</default>"), 'write <default value="3"/>'),
        (each("switch", '<test value="1">t/a==1</test>'), "write 't/a eq 1'"),
        (each("switch", '<test value="1">t/a = 1</test>'), "write 't/a eq 1'"),
        (each("switch", '<test value="1">t/a gt 1 and t/b gt 1</test>'), "one comparison on each"),
        (each("switch", '<test value="1"><or>t/a gt 1</or></test>'), 'use <test logic="OR">'),
        (each("switch", '<test value="1" lgoic="OR">t/a gt 1</test>'), "did you mean logic="),
        (each("pure_gain", f"{A}<delay>1</delay>"), "<delay> has no effect .* add an <actuator>"),
        (each("pure_gain", A + TABLE.replace("\n", "&#10;")), "use a <scheduled_gain>"),
        (each("pure_gain", A + A), "only the first <input>"),
        (each("pure_gain", f'{A}<gain unit="DEG">1</gain>'), "unit= .* nothing is converted"),
        (each("pure_gain", f"{A}<output>aero/qbar-psf</output>"), "read-only"),
        (each("pure_gain", f"{A}oops"), "the text 'oops'"),
        (each("pid", f'{A}<ki type="trapz">1</ki>'), "type='trapz' is unknown and is read as ab2"),
        (each("actuator", f'{A}<rate_limit sense="up">1</rate_limit>'), "use incr or decr"),
        (each("actuator", f"{A}<delay>t/late</delay>"), "there is no delay"),
        (each("summer", f"{A}<clipto><min>1</min><max>0</max></clipto>"), "swap them"),
        (each("aerosurface_scale", f"{A}{RANGE}<domain><max>2</max></domain>"), "both a <min>"),
        (each("linear_actuator", f"{A}<clipto/>"), "clip in a <summer>"),
        (each("sensor", f'{A}<noise variation="absolute">1</noise>'), "use PERCENT, ABSOLUTE"),
        (each("fcs_function", "<function><sum><v>1</v><prodcut/></sum></function>"), "<product>"),
        ("<sumer/>", "did you mean <summer>"),
        ("<property>t/x</property>", "move it out of the <channel>"),
        ('</channel><summer/><channel name="c">', "move it into a <channel>"),
        ('</channel><property value="2">t/a</property><channel name="c">', "exists already"),
    ],
)
def test_each_mistake_is_reported_once_with_its_fix(components, message, system):
    (problem,) = jaxsim.load_controls(system(components)).problems
    assert problem.source.line == 3
    assert re.search(message, problem.cause)


def test_valid_files_have_no_problems():
    assert not jaxsim.load("c172x").problems + jaxsim.load("trainer").problems


def test_loading_limits_its_warnings_and_gives_the_total(system):
    with pytest.warns(jaxsim.ModelWarning) as caught:
        jaxsim.load_controls(system("\n<sumer/>" * 30))
    assert len(caught) == 11 and "lists all 30" in str(caught[-1].message)


@pytest.mark.parametrize("kind", COMPONENTS)
def test_the_diagram_has_a_box_for_each_component_and_none_overlap(kind, system):
    path = system(COMPONENTS[kind])
    path.write_text(path.read_text().replace('name="main"', 'name="&lt;script&gt;"'))
    model = jaxsim.load_controls(path).model.description
    svg = etree.fromstring(draw_signal_flow(model, ()))
    assert "test: <script>" in svg.itertext() and not svg.findall(".//{*}script")
    boxes = [
        [float(rect.get(key)) for key in ("x", "y", "width", "height")]
        for rect in svg.iterfind("{*}g/{*}rect")
    ]
    assert len(boxes) == len(model.components)
    for index, (x, y, width, height) in enumerate(boxes):
        assert x + width <= float(svg.get("width")) and y + height <= float(svg.get("height"))
        for x2, y2, width2, height2 in boxes[:index]:
            assert x >= x2 + width2 or x2 >= x + width or y >= y2 + height2 or y2 >= y + height
