"""A study's report, as one HTML page."""

from collections.abc import Iterator

from jaxsim.report import study_findings as findings
from jaxsim.report import study_plots as plots
from jaxsim.report.html import html_figure, html_page, html_table
from jaxsim.study import Study

_MAX_MEASURES = 24


def study_page(study: Study, setup: str) -> str:
    scenario = study.scenario
    return html_page(
        f"A study of {scenario.aircraft.name}",
        setup,
        findings.study_verdict(study),
        bool(study.failed) if any(each.goal.hard for each in study.goals) else None,
        list(findings.study_cautions(study)),
        list(_sections(study)),
        scenario.text.text,
    )


def _sections(study: Study) -> Iterator[str]:
    tables = [
        findings.risk_table(study),
        findings.outcome_table(study),
        findings.driver_table(study),
    ]
    yield from (html_table(table) for table in tables if table.rows)
    for event, picture in plots.footprints(study):
        note = "Each case's values at the event. A dashed line is a goal's limit."
        yield html_figure(f"Footprint at {event}", note, picture)
    shown = len(study.first_flights.cost)
    note = (
        f"The light band spans the first {shown:,} cases, and the dark band their 5th to 95th "
        "percentiles. The line is their median."
    )
    yield html_figure("Envelopes", note, plots.envelope_figure(study))
    for risk in study.goals:
        note = f"The requirement is {risk.goal.demand}. The probability of a miss is "
        note += f"{findings.interval_text(risk.probability)}."
        note += " Orange points miss the goal, by their value or because the flight stopped."
        yield html_figure(f"Goal: {risk.name}", note, plots.goal_figure(study, risk))
        yield html_table(findings.worst_case_table(study, risk)) if risk.worst else ""
    if measures := [name for name in study.statistics if name in study.correlations]:
        note = f"These are the first {_MAX_MEASURES}." * (len(measures) > _MAX_MEASURES)
        yield html_figure("Measures", note, plots.measure_figure(study, measures[:_MAX_MEASURES]))
    tables = [findings.sobol_table(study), findings.statistics_table(study)]
    yield from (html_table(table) for table in tables if table.rows)
