"""Any file either loads, or raises one error that gives the location and the cause."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsim
from jaxsim.model.specialise import StepRequest, specialise
from tests.controls.grammar import Grammar
from tests.controls.samples import A, each

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")

_JUNK = [
    *[
        "-",
        "0",
        "-1",
        "1e308",
        "1e-320",
        "99999999999",
        "x",
        "#",
        "/",
        ".",
        "..",
        "[",
        "]",
        "<",
        "&",
        '"',
        "é",
        "\x00",
        "\n",
    ],
    *("", " ", "\xa0", "t/a", "fcs", "template", "<p/>", "<tableData/>", "<test/>", "<!--"),
]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        (b"", 1, "the file is empty"),
        (b"time,x\n0,1\n", 1, "not XML: it doesn't start with <"),
        (b"\x89PNG\r\n\x1a\n\0\0", 1, "not XML"),
        (b"<PropertyList>\n</PropertyList>", 1, "no <sim><aero>"),
        (b"<system>\n<channel>\n<summer na", 3, "truncated"),
        (b"<system>\n<channel>\n<summer/>\n", 4, "truncated"),
        ("<system>\n<channel name=“a”/>\n</system>".encode(), 2, r'type plain ones \("\)'),
        ('<system>\n<channel name="a”>\n</channel>\n</system>'.encode(), 2, "type plain ones"),
        (b"<system>\n<test>\na < 1\n</test></system>", 3, "type lt or &lt; for <"),
        (b"<system>\n<test>a <= 1</test></system>", 2, "le or &lt;= for <="),
        (b"<system>\n<test>a <b/c\n</test></system>", 2, "type lt or &lt; for <"),
        (b"<system>\n<test>a gt 1 && b gt 1</test></system>", 2, "a bare &"),
        (b"<system>" + b"<a>" * 5000, 1, "deeper than the limit of 100"),
    ],
)
def test_malformed_xml_gives_its_line_and_a_correction(content, line, message, tmp_path):
    (path := tmp_path / "bad.xml").write_bytes(content)
    with pytest.raises(jaxsim.ModelError, match=f"bad.xml:{line}: .*{message}"):
        jaxsim.load_controls(path)


def _doubling(kind, operand):
    return "".join(
        f'<function name="f{i + 1}" type="{kind}"><sum>{operand.format(i) * 2}</sum></function>'
        for i in range(40)
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: " " * 64_000_000, "64,000,000 bytes"),
        (lambda: "<a/>" * 1_000_000, "1,000,000 elements"),
        (lambda: f"<channel>{'<summer/>' * 50_001}</channel>", "50,000 components"),
        (
            lambda: (
                "<function><table><independentVar>a</independentVar><tableData>"
                + "0 0\n" * 1_000_001
                + "</tableData></table></function>"
            ),
            "2,000,000 table cells",
        ),
        (
            lambda: (
                '<function name="f0" type="template"><p>#</p></function>'
                + _doubling("template", '<p apply="f{}">a</p>')
            ),
            "1,000,000 operands",
        ),
        (
            lambda: f"<channel>{each('actuator', A + '<delay>1e9</delay>')}</channel>",
            "limit of 100,000",
        ),
    ],
    ids=["bytes", "elements", "components", "cells", "operands", "delay"],
)
def test_a_file_that_exceeds_a_size_limit_is_rejected(make, message, tmp_path):
    (path := tmp_path / "big.xml").write_text(f"<system>{make()}</system>")
    with pytest.raises(jaxsim.ModelError, match=message):
        jaxsim.load_controls(path)


def test_a_table_row_of_a_non_breaking_space_is_empty(system):
    data = "<tableData>0 1\n&#160;\n1 3</tableData>"
    path = system(
        each("scheduled_gain", f"{A}<table><independentVar>t/a</independentVar>{data}</table>")
    )
    assert jaxsim.load_controls(path).replay({"t/a": [0.5]})["t/scheduled_gain0"] == 1


def test_chains_of_shared_named_functions_do_not_cost_exponential_time(system):
    def chain(count):
        return system(
            "".join(
                f'<fcs_function name="t/c{i}"><function name="t/f{i + 1}">'
                f"<sum><p>t/f{i}</p><p>t/f{i}</p></sum></function></fcs_function>"
                for i in range(count)
            )
        )

    assert jaxsim.load_controls(chain(60)).replay({"t/f0": [1.0]}, ["t/f60"])["t/f60"] == 2.0**60
    with pytest.raises(jaxsim.ModelError, match=r"xml:3: .*too long a chain"):
        jaxsim.load_controls(chain(400))


@pytest.mark.parametrize("declaration", ['SYSTEM "secret"', '"<input>t/a</input>"'])
def test_only_plain_text_entities_are_supported(declaration, tmp_path):
    (tmp_path / "secret").write_text("7")
    text = """<!DOCTYPE system [<!ENTITY s {}>]><system><channel>
        <summer name="t/x"><bias>&s;</bias></summer></channel></system>"""
    (path := tmp_path / "entity.xml").write_text(text.format(declaration))
    with pytest.raises(jaxsim.ModelError, match="the entity &s; is not supported"):
        jaxsim.load_controls(path)
    path.write_text(text.format('"3"'))
    assert jaxsim.load_controls(path).params() == {"t/x/bias": 3}


@given(st.integers(0, 2**32))
def test_a_damaged_file_runs_or_raises_a_model_error(tmp_path, seed):
    grammar, path = Grammar(seed), tmp_path / "damaged.xml"
    text, _ = grammar.file(8)
    for _ in range(40):
        parts = re.split(r'([<>"\s])', text)
        for index in grammar.sample(range(len(parts)), grammar.randint(1, 3)):
            parts[index] = grammar.choice([grammar.choice(_JUNK), grammar.choice(parts)])
        elements = re.findall(r"<(\w+)[^<]*</\1>", text)
        if grammar.random() < 0.5:  # rename an element instead of corrupting the text
            old, new = grammar.choices(elements, k=2)
            parts = [re.sub(rf"(</?){old}\b", rf"\1{new}", text, count=2 * grammar.randint(1, 99))]
        path.write_text("".join(parts))
        try:
            controls = jaxsim.load_controls(path, zero_missing=True)
            inputs = tuple(sorted(filter(controls.model.reads, ["t/a", "t/b"])))
            none = frozenset()
            specialise(
                controls.model,
                StepRequest(none, (), none, inputs, tuple(controls.model.outputs), False),
            )
        except jaxsim.ModelError as error:
            located = [line for line in str(error).splitlines() if not line.startswith("These")]
            assert error.source.line and all(re.search(r"damaged.xml:\d", x) for x in located)
