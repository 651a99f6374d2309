"""The nodes of a ``<function>``'s expression tree."""

from dataclasses import dataclass

from jaxsim.parsers.document import Number, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.grids import Table


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Random:
    """A random value ``offset + scale·r``, where r is standard normal or uniform from −1 to 1."""

    stream: str
    gaussian: bool
    offset: float
    scale: float


@dataclass(frozen=True)
class Unsupported:
    """A construct that jaxsim can't compute. It is an error only if a result depends on it."""

    what: str
    source: Source


@dataclass(frozen=True)
class Argument:
    """The ``#`` placeholder for a template's argument."""


@dataclass(frozen=True)
class Template:
    body: "Expression"
    size: int  # number of operands in the body


@dataclass(frozen=True)
class Applied:
    """A template applied to a property with ``apply=``."""

    template: Template
    argument: Ref


@dataclass(frozen=True, eq=False)
class Copied:
    """An expression with ``copyto=``. Each evaluation also writes its value to ``target``."""

    expression: "Expression"
    target: str
    source: Source


Expression = Number | Ref | Table | Operation | Random | Argument | Applied | Copied | Unsupported


@dataclass(frozen=True)
class Function:
    """A function that is evaluated once per frame. Its property holds the value in between."""

    name: str | None
    expression: Expression
    source: Source
    site: Site  # location of the function's single operand
