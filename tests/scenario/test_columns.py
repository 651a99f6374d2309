import pytest

from jaxsim import ModelError
from jaxsim.scenario.columns import read_columns

KNOWN = {"ap/error", "gear/unit/WOW"}


def read(tmp_path, text, known=KNOWN):
    (tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_columns(tmp_path / "in.csv", known)


@pytest.mark.parametrize(
    "text",
    [
        "ap/error,gear/unit/WOW\n1.5,0\n-2,1\n",
        "\ufeffap/error;gear/unit/WOW\r\n1,5;0\r\n-2;1",
        "Flight 3, second try\n\nAP/Error\t/fdm/jsbsim/gear/unit[0]/wow\n1.5\t0\n\n\t\n−2\t1\n",
        'note,"ap/error", gear/unit/WOW,,\n"a, b","1,5", 0,,\n,-2E0,1,,\n,,,,\n',
        "ap/error   gear/unit/WOW\r  1.5   0\r -2   1\r",
    ],
)
def test_the_ways_people_save_a_table_read_the_same(text, tmp_path):
    found = {name: column.tolist() for name, column in read(tmp_path, text).values.items()}
    assert found == {"ap/error": [1.5, -2], "gear/unit/WOW": [0, 1]}


def test_one_column_with_decimal_commas(tmp_path):
    assert read(tmp_path, "ap/error\n1,5\n2,25\n").values["ap/error"].tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("ap/error\n", ":1: there are no rows"),
        ("ap/eror\n1\n", ":1: no column names .*ap/error"),
        ("ap/error,AP/ERROR\n1,2\n", ":1: two columns give ap/error"),
        ("ap/error,gear/unit/WOW\n1,0\n\n2\n", ":4: expected a number for gear/unit/WOW, found ''"),
        ("ap/error,gear/unit/WOW\n1,0\n1,5,0\n", ":3: the row has 3 cells"),
        ('ap/error,note\n1,"a\n2,b\n3,c\n', ":2: a quote is never closed"),
        ('ap/error\n1\n""\n3\n', ":3: expected a number for ap/error, found ''"),
        ("ap/error;x\n1,234;0\n", ":2: '1,234' is ambiguous"),
        ("ap/error;x\n0,5;0\n1.234;0\n", ":3: '1.234' is ambiguous"),
        (b"ap/error\n1\n\xb0", ":3: the file is not UTF-8"),
    ],
)
def test_a_fault_or_a_doubt_is_named(text, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        read(tmp_path, text)
