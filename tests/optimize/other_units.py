"""A problem restated in other units and from other origins, which must not change its optimum."""

from dataclasses import replace

import numpy as np

from jaxsim.optimize import Variable


def restated(problem, units, cost_unit=1.0):
    """``units`` maps a name to a factor and an offset. The factor of ``"t"`` stretches time."""
    seconds = units.get("t", (1.0, 0.0))[0]

    def unit(name):
        return units.get(name, (1.0, 0.0))

    def span(value, factor, offset=0.0):
        if isinstance(value, tuple):
            return tuple(span(end, factor, offset) for end in value)
        return None if value is None else (np.asarray(value) * factor + offset)[()]

    def variable(name, old):
        factor, offset = unit(name)
        spans = (old.bounds, old.guess, old.initial, old.final)
        bounds, guess, initial, final = (span(x, factor, offset) for x in spans)
        rate, periodic = span(old.rate, factor / seconds), span(old.periodic, factor)
        return Variable(
            bounds, guess=guess, initial=initial, final=final, rate=rate, periodic=periodic
        )

    def original(p):
        return {name: (value - unit(name)[1]) / unit(name)[0] for name, value in p.items()}

    def function(old, factor=1.0):
        return old and (lambda *points: factor * old(*map(original, points)))

    def constraints(old):
        return {
            name: (function(x[0]), x[1])
            if isinstance(x, tuple) and callable(x[0])
            else span(x, *unit(name))
            for name, x in old.items()
        }

    def dynamics(p):
        rates = problem.dynamics(original(p))
        return {name: rate * unit(name)[0] / seconds for name, rate in rates.items()}

    duration = problem.duration
    groups = {
        group: {name: variable(name, x) for name, x in getattr(problem, group).items()}
        for group in ("states", "controls", "parameters")
    }
    return replace(
        problem,
        dynamics=dynamics,
        duration=variable("t", duration) if isinstance(duration, Variable) else duration * seconds,
        path=constraints(problem.path),
        boundary=constraints(problem.boundary),
        running_cost=function(problem.running_cost, cost_unit / seconds),
        terminal_cost=function(problem.terminal_cost, cost_unit),
        minimax_cost=function(problem.minimax_cost, cost_unit),
        **groups,
    )
