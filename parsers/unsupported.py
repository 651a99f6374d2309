"""JSBSim's properties whose effect jaxsim doesn't simulate. A write to one is refused by name."""

import re

from jaxsim.parsers.names import unindexed

# Each reason is followed by the properties that it applies to.
_REFUSED = {
    "moves the aircraft": r"position/(h-(sl|agl)-\w+|(lat|long)-gc-(rad|deg))",
    "changes the next start": r"ic/(?!vw-(b[xyz]|north|east|down)-|geod-alt).*",
    "sets an engine running at once; use the starter": r"propulsion/set-running",
    "controls the run itself": r"simulation/(reset|pause|frame|do_simple_trim|do_linearization)"
    r"|simulation/models/.*",
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _REFUSED.items()}


def why_unsupported(name: str) -> str | None:
    """Return the message that refuses a write to this property, or None if it is allowed."""
    for reason, pattern in _PATTERNS.items():
        if pattern.fullmatch(unindexed(name)):
            return f"a write to {name} is not supported: in JSBSim it {reason}"
    return None
