"""The properties that ``<metrics>`` gives: the aircraft's dimensions and reference points."""

from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.core.layout import Layout
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.airframe import Metrics

REFERENCE_POINT = "metrics/aero-rp-{}-in"


def declare_metrics(m: Metrics, layout: Layout) -> None:
    # As in JSBSim, aero/qbar-area keeps the XML's wing area, whatever is written to this one.
    layout.declare_settings({"metrics/Sw-sqft": m.wing_area})
    layout.declare_settings(Vector(*m.reference_point).named(REFERENCE_POINT))

    def ratio(size: float, reference: float) -> float:
        return size / reference if reference and m.chord else 0.0

    horizontal_volume = m.horizontal_tail_arm * m.horizontal_tail_area
    vertical_volume = m.vertical_tail_arm * m.vertical_tail_area
    layout.declare_constants(
        {
            "metrics/bw-ft": m.span,
            "metrics/cbarw-ft": m.chord,
            "metrics/iw-rad": m.incidence,
            "metrics/iw-deg": m.incidence * DEGREES_PER_RADIAN,
            "metrics/Sh-sqft": m.horizontal_tail_area,
            "metrics/lh-ft": m.horizontal_tail_arm,
            "metrics/Sv-sqft": m.vertical_tail_area,
            "metrics/lv-ft": m.vertical_tail_arm,
            "metrics/lh-norm": ratio(m.horizontal_tail_arm, m.chord),
            "metrics/lv-norm": ratio(m.vertical_tail_arm, m.chord),
            "metrics/vbarh-norm": ratio(horizontal_volume, m.wing_area * m.chord),
            "metrics/vbarv-norm": ratio(vertical_volume, m.wing_area * m.span),
            **Vector(*m.eye_point).named("metrics/eyepoint-{}-in"),
            **Vector(*m.visual_point).named("metrics/visualrefpoint-{}-in"),
        }
    )
