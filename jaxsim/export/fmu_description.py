"""An FMU's variables, and the ``modelDescription.xml`` that lists them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jaxsim.core.slots import STATUS, is_slot
from jaxsim.export.c_sources import Sources
from jaxsim.graph.noise import KEY_WORDS

_ATTRIBUTES = {
    "inputs": {"causality": "input", "variability": "continuous"},
    "gains": {"causality": "parameter", "variability": "tunable", "initial": "exact"},
    "outputs": {"causality": "output", "variability": "continuous", "initial": "calculated"},
}
# The Integer variables. fmu.c.in has the same value references.
_STATUS = _ATTRIBUTES["outputs"] | {
    "name": "flight status",
    "valueReference": "0",
    "variability": "discrete",
    "description": "The jaxsim.Status: zero while the aircraft flies",
}
_SEED = _ATTRIBUTES["gains"] | {
    "name": "noise seed",
    "valueReference": "1",
    "variability": "fixed",
}
_NOT_XML = re.compile("[^ -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")  # not even when escaped


@dataclass(frozen=True)
class FmuVariable:
    """A Real variable. Its value reference is its position in the list of them."""

    name: str
    part: str  # of the model's struct: inputs, gains or outputs
    field: str
    start: float


def real_variables(sources: Sources) -> list[FmuVariable]:
    """Return the inputs, the parameters and then the outputs, under names that are unique."""
    interface = sources.interface
    keys = {t.name: key for key, t in sources.model.tunables.items() if is_slot(t.name)}
    listed = {"inputs": interface.inputs, "gains": interface.gains, "outputs": interface.printed}
    variables: dict[str, FmuVariable] = {}
    for part, names in listed.items():
        for name in names:
            shown = keys.get(name, name)
            shown += "#output" * (shown in variables)  # a recorded input
            field, start = sources.fields[part][name], sources.parts[part][name]
            variables[shown] = FmuVariable(shown, part, field, start)
    return list(variables.values())


def model_description(
    sources: Sources, variables: Sequence[FmuVariable], files: Sequence[str], guid: str
) -> bytes:
    """Return ``modelDescription.xml``. ``files`` are the sources that an importer must compile."""
    root = Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=_NOT_XML.sub("_", sources.model.name),
        guid=guid,
        generationTool="jaxsim",
        variableNamingConvention="flat",
    )
    unit = SubElement(
        root,
        "CoSimulation",
        modelIdentifier=sources.prefix,
        canHandleVariableCommunicationStepSize="true",
        canNotUseMemoryManagementFunctions="true",
        canGetAndSetFMUstate="true",
        canSerializeFMUstate="true",
    )
    SubElement(unit, "SourceFiles").extend(Element("File", name=name) for name in files)
    categories = SubElement(root, "LogCategories")
    categories.extend(Element("Category", name=f"logStatus{x}") for x in ("Discard", "Error"))
    SubElement(root, "DefaultExperiment", startTime="0", stepSize=repr(float(sources.model.dt)))

    listed = SubElement(root, "ModelVariables")
    for reference, variable in enumerate(variables):
        names = {"name": variable.name, "valueReference": str(reference)}
        start = {} if variable.part == "outputs" else {"start": _xml_number(variable.start)}
        scalar = SubElement(listed, "ScalarVariable", names | _ATTRIBUTES[variable.part])
        SubElement(scalar, "Real", start)
    if STATUS in sources.interface.outputs:
        SubElement(SubElement(listed, "ScalarVariable", _STATUS), "Integer")
    if KEY_WORDS[0] in sources.interface.program.inputs:
        SubElement(SubElement(listed, "ScalarVariable", _SEED), "Integer", start="0")

    # Outputs change only in a step, so an importer may feed them back with no algebraic loop.
    structure = SubElement(root, "ModelStructure")
    outputs = [str(i) for i, x in enumerate(listed, start=1) if x.get("causality") == "output"]
    for tag in ("Outputs", "InitialUnknowns") if outputs else ():
        unknowns = (Element("Unknown", index=index, dependencies="") for index in outputs)
        SubElement(structure, tag).extend(unknowns)
    indent(root)
    return tostring(root, encoding="UTF-8", xml_declaration=True)


def _xml_number(value: float) -> str:
    return repr(float(value)).replace("inf", "INF").replace("nan", "NaN")
