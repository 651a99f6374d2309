"""Names of memory slots: state that a model keeps, but that no XML file or user can name.

A slot's name is its owner and the slot, joined by a space. A property's name never has a space,
so properties and slots share one dictionary without clashing. Only this file knows that rule.
"""

_PARAMETER, _CELL = "value", "cell"


def slot_name(owner: str, slot: str) -> str:
    return f"{owner} {slot}"


def is_slot(name: str) -> bool:
    return " " in name


def split_slot(name: str) -> tuple[str, str]:
    """Return the owner and the slot. A property is its own owner, and has an empty slot."""
    owner, _, slot = name.partition(" ")
    return owner, slot


def owner_of(name: str) -> str:
    return split_slot(name)[0]


def error_slot(slot: str) -> str:
    """Return the slot that holds the rounding error of a compensated sum."""
    return f"{slot}-excess"


def compensated(slot: str) -> tuple[str, str]:
    """Return the two slots to declare for a sum that ``Memory.add`` accumulates."""
    return slot, error_slot(slot)


def parameter_slot(key: str) -> str:
    """Return the slot whose value, if it is given, replaces a literal of the XML."""
    return slot_name(key, _PARAMETER)


def cell_slot(key: str) -> str:
    """Return the slot whose value, if it is given, replaces one cell of a table."""
    return slot_name(key, _CELL)


def is_cell(name: str) -> bool:
    return split_slot(name)[1] == _CELL


def is_override(name: str) -> bool:
    """Return whether the name is a ``parameter_slot`` or a ``cell_slot``."""
    return split_slot(name)[1] in (_PARAMETER, _CELL)


def display_name(name: str) -> str:
    """Return a parameter's key for its slot, and any other name unchanged."""
    return owner_of(name) if is_override(name) else name


FRAMES, FRAMES_EXCESS = slot_name("clock", "frames"), slot_name("clock", "excess")
BALANCED = "trim balanced"  # 1 while trim assumes that the aircraft is in equilibrium
STATUS = slot_name("flight", "status")
GROUND = slot_name("flight", "ground")  # a constant, which is 1 if ground contact is simulated

# How late this frame's events write, and end the flight. ``events.firing`` defines lateness.
WRITES_LATENESS, END_LATENESS = slot_name("lateness", "writes"), slot_name("lateness", "end")
