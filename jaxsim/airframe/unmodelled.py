"""JSBSim's own properties that jaxsim has no model for. They must never pass as ordinary ones."""

import re

# JSBSim computes these, so declaring one gives it no value there, and must give it none here.
_COMPUTED = re.compile(
    r"""accelerations/[uvw]idot-.* | inertial/.* | orbital/.* | velocities/ec(ef|i)-.*
    | atmosphere/(total-wind-.*|wind-mag-fps|psiw-rad|dew-point-R|(saturated-)?vapor-pressure-psf)
    | forces/(fb[xyz]-weight-lbs|fs[xyz]-aero-lbs|lod-norm) | moments/\w+-(stab|wind)-aero-lbsft
    | metrics/((lh|lv|vbarh|vbarv)-norm|terrain-radius|visualrefpoint-.*)
    | position/(ec(ef|i)-.*|epa-rad|geod-alt-km|radius-to-vehicle-ft|vrp-.*)
    | (gear|contact)/unit/(AGL-ft|[xyz]-position)
    | propulsion/(tat-c|tank/(local-i.*|[xyz]-position))
    | propulsion/engine/(AFR|blade-angle|(cht|egt|oil-temperature)-degF|oil-pressure-psi|friction-hp
        |fuel-(flow-rate-gph|used-lbs)|propeller-(power-ftlbps|sense|torque-ftlb)
        |[xyz]-(reference-)?position|(ram-air|cooling|air-intake-impedance)-factor
        |volumetric-efficiency)""",
    re.VERBOSE,
)
# JSBSim acts on a write to one of these.
_ACTED_ON = re.compile(
    r"""ic/.* | forces/hold-down | propulsion/(set-running|cutoff_cmd|refuel|fuel_dump)
    | atmosphere/(delta-T|SL-graded|turb|p-turb|gust|cosine-gust|updownburst|wind-mag|psiw).*
    | simulation/(terminate|reset|pause|do_simple_trim|gravity-model|models/.*)
    | propulsion/engine/((pitch|yaw)-angle-rad|[xyz]-position|volumetric-efficiency
        |(ram-air|air-intake-impedance)-factor)
    | propulsion/tank/([xyz]-position|external-flow-rate-pps)""",
    re.VERBOSE,
)


def is_computed_by_jsbsim_alone(name: str) -> bool:
    return bool(_COMPUTED.fullmatch(re.sub(r"\[\d+]", "", name)))


def is_acted_on_by_jsbsim_alone(name: str) -> bool:
    return bool(_ACTED_ON.fullmatch(re.sub(r"\[\d+]", "", name)))
