"""The phases through which a turbine or a turboprop starts and stops."""

from typing import NamedTuple

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import indicator, negate, nonzero, where
from jaxsim.parsers.engines import Turboprop
from jaxsim.propulsion.engine_run import Running
from jaxsim.propulsion.ignition import CUTOFF, STARTER

# A script sets this slot when JSBSim would run a frame of no length. In the next frame the engine
# then runs if it is flagged as running, and is cut off if it isn't.
PAUSED = "paused"
STOPPED = "stopped"
PHASE_SLOTS = (STOPPED, "spinning-up", "starting", PAUSED)
IGNITION_SPEED = 15.0  # percent; below it, the fuel doesn't light


class Phase(NamedTuple):
    """What an engine does in one frame. If none of the first three holds, it is off."""

    runs: Value
    spins_up: Value = False  # the starter turns it, without fuel
    starts: Value = False  # it burns fuel, and accelerates to idle
    resumes: Value = False  # it runs, in the first frame after a pause


def current_phase(run: Running, can_light: Value, has_failed: Value = False) -> Phase:
    """Return the phase that the switches, the fuel supply and the previous phase give."""
    memory, is_sound = run.memory, run.is_fed & negate(has_failed)
    if run.frame.in_trim:
        return Phase(is_sound & negate(nonzero(run.switch(CUTOFF))))
    is_flagged, was_paused = nonzero(run["set-running"]), nonzero(memory.exchange(PAUSED, 0.0))
    resumes = was_paused & is_flagged & run.is_fed
    run.set_switch(CUTOFF, indicator(negate(resumes)), when=was_paused)
    runs = resumes | (negate(was_paused) & (memory[STOPPED] <= 0.0))
    spins_up, starts = (negate(was_paused) & (memory[slot] > 0.0) for slot in PHASE_SLOTS[1:3])

    is_cut = nonzero(run.switch(CUTOFF))
    cranks = nonzero(run.switch(STARTER)) & (is_cut | isinstance(run.engine.core, Turboprop))
    spins_up = spins_up | (cranks & negate(is_flagged | runs | starts))
    # An engine that only empty tanks can stop never relights, and pays nothing for that.
    may_restart = run.may_refuel or not all(x is False for x in (is_cut, was_paused, has_failed))
    lights = may_restart and can_light & negate(is_flagged) & negate(is_cut)
    burns = is_sound & negate(is_cut)
    return Phase(
        runs=runs & negate(lights) & burns,
        spins_up=spins_up & negate(lights) & is_sound,
        starts=(starts | lights) & burns,
        resumes=resumes,
    )


def end_phase(
    run: Running, phase: Phase, speed: Value, idle: float, cranks_on: Value, starts_on: Value
) -> None:
    """Store the next frame's phase. ``speed`` is the spool's at the start of this frame.

    A spin-up continues only if it ``cranks_on``, and a start only if it ``starts_on``.
    """
    is_lit, is_below_idle = speed > IGNITION_SPEED, speed < idle
    goes_on = phase.starts & is_lit & is_below_idle
    runs = phase.runs | (phase.starts & is_lit & negate(is_below_idle))
    run.set_switch(STARTER, 0.0, when=phase.starts & negate(goes_on))
    run.memory[STOPPED], run["set-running"] = where(runs, 0.0, 1.0), indicator(runs)
    run.memory["spinning-up"] = indicator(phase.spins_up & cranks_on)
    run.memory["starting"] = indicator(goes_on & starts_on)
