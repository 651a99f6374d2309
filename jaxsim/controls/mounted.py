"""What a ``gyro``, an ``accelerometer`` and a ``magnetometer`` measure."""

from jaxsim.controls.execution import Execution
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import divide, equal, where
from jaxsim.graph.vectors import NED, Axes, Vector, structural_arm
from jaxsim.parsers.components import Mounted


def signal(mount: Mounted, run: Execution) -> Value:
    """Return the true value along the sensor's axis, before any of the sensor's errors."""

    def read(pattern: str, parts: str | tuple[str, ...]) -> Vector:
        names = (pattern.format(part) for part in parts)
        return Vector(*(run.frame.read(name, run.component.source) for name in names))

    vector = read("velocities/{}i-rad_sec", "pqr")
    if mount.kind == "accelerometer":
        rates, mass = vector, run.frame.read("inertia/mass-slugs", run.component.source)
        arm = structural_arm(Vector(*mount.location), read("inertia/cg-{}-in", "xyz"))
        specific_force = read("forces/fb{}-total-lbs", "xyz") * where(
            equal(mass, 0.0), 0.0, divide(1.0, mass)
        )
        angular_acceleration = read("accelerations/{}idot-rad_sec2", "pqr")
        vector = specific_force + angular_acceleration.cross(arm) + rates.cross(rates.cross(arm))
    elif mount.kind == "magnetometer":
        body = Axes.turned(*read("attitude/{}-rad", ("phi", "theta", "psi")))
        vector = body.resolve(read("magnetic-field/{}-nT", NED))
    return tuple(Axes.turned(*mount.orientation).resolve(vector))[mount.axis]
