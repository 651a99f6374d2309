"""JSBSim's properties that jaxsim doesn't model, and must not treat as ordinary properties."""

import re

from jaxsim.parsers.names import unindexed

# JSBSim computes these and ignores a declared value, so jaxsim must ignore that value too.
_COMPUTED = re.compile(
    r"""accelerations/[uvw]idot-.* | orbital/.*
    | atmosphere/(wind-mag-fps|psiw-rad|dew-point-R|(saturated-)?vapor-pressure-psf)
    | forces/(fb[xyz]-weight-lbs|fs[xyz]-aero-lbs|lod-norm) | moments/\w+-(stab|wind)-aero-lbsft
    | metrics/((lh|lv|vbarh|vbarv)-norm|terrain-radius) | position/(geod-alt-km|vrp-.*)
    | (gear|contact)/unit/(AGL-ft|[xyz]-position)
    | propulsion/(tat-c|tank/(local-i.*|[xyz]-position))
    | propulsion/engine/(AFR|(cht|egt|oil-temperature)-degF|oil-pressure-psi|friction-hp
        |fuel-used-lbs|propeller-sense|[xyz]-(reference-)?position|a?tsfc|itt-c|engtemp-c
        |(ram-air|cooling|air-intake-impedance)-factor|total-(vac-)?impulse)""",
    re.VERBOSE,
)
# JSBSim acts on a write to one of these.
_ACTED_ON = re.compile(
    r"""ic/.* | forces/hold-down | propulsion/(set-running|refuel|fuel_dump|active_engine)
    | atmosphere/(SL-graded|turb-(rate|gain|rhythm)|updownburst|wind-mag|psiw|P-sl|RH|dew|vapor).*
    | simulation/(terminate|reset|pause|do_simple_trim|gravity-model|models/.*)
    | propulsion/engine/([xyz]-position|(ram-air|air-intake-impedance)-factor|reverser|stalled
        |constant-speed-mode|injection_cmd|MaxN[12])
    | propulsion/tank/([xyz]-position|unusable-volume-gal)""",
    re.VERBOSE,
)


def is_computed_by_jsbsim_alone(name: str) -> bool:
    return bool(_COMPUTED.fullmatch(unindexed(name)))


def is_acted_on_by_jsbsim_alone(name: str) -> bool:
    return bool(_ACTED_ON.fullmatch(unindexed(name)))
