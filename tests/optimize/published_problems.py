"""Optimal control problems with closed forms or published optima, stated as a user would."""

import jax.numpy as jnp
import numpy as np
from numpy import pi, radians

from jaxsim.optimize import Problem, Variable

NAMES = [
    *("hypersensitive", "cubic_hypersensitive", "bryson_denham", "moon_lander", "goddard_rocket"),
    *("robot_arm", "particle_steering", "catalyst_mixing", "hanging_chain", "orbit_raising"),
    *("shuttle_reentry", "hot_shuttle_reentry", "rayleigh", "alp_rider", "free_flying_robot"),
]


def ends(initial, final=None, bounds=None, **rest):
    return Variable(bounds, initial=initial, final=final, **rest)


def time(p):
    return p["t"]


def hypersensitive(duration=10_000.0, start=1.5, end=1.0):
    """The linear form, whose optimum is closed: two boundary layers, and rest between them."""
    problem = Problem(
        lambda p: {"x": p["u"] - p["x"]},
        duration=duration,
        states={"x": ends(start, end)},
        controls={"u": Variable()},
        running_cost=lambda p: (p["x"] ** 2 + p["u"] ** 2) / 2,
    )
    return problem, (start**2 * (2**0.5 - 1) + end**2 * (2**0.5 + 1)) / 2


def cubic_hypersensitive(duration=10_000.0):
    """Rao and Mease (2000). The optimum is from Betts's book."""
    problem = Problem(
        lambda p: {"x": p["u"] - p["x"] ** 3},
        duration=duration,
        states={"x": ends(1, 1.5)},
        controls={"u": Variable()},
        running_cost=lambda p: p["x"] ** 2 + p["u"] ** 2,
    )
    return problem, 6.7241


def bryson_denham(limit=1 / 9):
    problem = Problem(
        lambda p: {"x": p["v"], "v": p["u"]},
        duration=1.0,
        states={"x": ends(0, 0, (None, limit)), "v": ends(1, -1)},
        controls={"u": Variable()},
        running_cost=lambda p: p["u"] ** 2 / 2,
    )
    return problem, 4 / (9 * limit)


def brachistochrone():
    def bead(p):
        sine, cosine = jnp.sin(p["theta"]), jnp.cos(p["theta"])
        return {"x": p["v"] * sine, "y": -p["v"] * cosine, "v": 9.80665 * cosine}

    problem = Problem(
        bead,
        duration=Variable(guess=5),
        states={"x": ends(0, 10), "y": ends(10, 5), "v": ends(0)},
        controls={"theta": Variable((0, pi))},
        terminal_cost=time,
    )
    roll = 3.5083688
    return problem, roll * np.sqrt(5 / (1 - np.cos(roll)) / 9.80665)


def moon_lander():
    """Meditch (1964): a free fall, and then full thrust."""
    problem = Problem(
        lambda p: {"h": p["v"], "v": p["u"] - 1.5},
        duration=Variable((0, 20)),
        states={"h": ends(10, 0, (0, None)), "v": ends(-2, 0)},
        controls={"u": Variable((0, 3))},
        running_cost=lambda p: p["u"],
    )
    return problem, 2 * np.sqrt(17)


def goddard_rocket():
    """The COPS set (Dolan, Moré and Munson, 2004). The thrust has a singular arc."""

    def rocket(p):
        drag = 310 * p["v"] ** 2 * jnp.exp(-500 * (p["h"] - 1))
        push = (p["thrust"] - drag) / p["m"] - 1 / p["h"] ** 2
        return {"h": p["v"], "v": push, "m": -2 * p["thrust"]}

    problem = Problem(
        rocket,
        duration=Variable(guess=1.0),
        states={
            "h": ends(1, None, (1, None)),
            "v": ends(0, None, (0, None)),
            "m": ends(1, 0.6, (0.6, 1)),
        },
        controls={"thrust": Variable((0, 3.5))},
        terminal_cost=lambda p: 1 - p["h"],
    )
    return problem, -0.012837


def robot_arm():
    """The COPS set. All three controls switch between their bounds."""

    def arm(p):
        inertia = ((5 - p["rho"]) ** 3 + p["rho"] ** 3) / 3
        rates = {name: p[f"{name}'"] for name in ("rho", "theta", "phi")}
        turn = p["b"] / (inertia * jnp.sin(p["phi"]) ** 2)
        return rates | {"rho'": p["a"] / 5, "theta'": turn, "phi'": p["c"] / inertia}

    states = {
        "rho": ends(4.5, 4.5, (0, 5)),
        "theta": ends(0, 2 * pi / 3, (-pi, pi)),
        "phi": ends(pi / 4, pi / 4, (0, pi)),
    }
    problem = Problem(
        arm,
        duration=Variable(guess=1.0),
        states=states | {f"{name}'": ends(0, 0) for name in states},
        controls={name: Variable((-1, 1)) for name in "abc"},
        terminal_cost=time,
    )
    return problem, 9.14091


def particle_steering():
    """The COPS set: Bryson and Ho's linear tangent law."""

    def particle(p):
        return {"y": p["vy"], "vx": 100 * jnp.cos(p["u"]), "vy": 100 * jnp.sin(p["u"])}

    problem = Problem(
        particle,
        duration=Variable(guess=1.0),
        states={"y": ends(0, 5), "vx": ends(0, 45), "vy": ends(0, 0)},
        controls={"u": Variable((-pi / 2, pi / 2))},
        terminal_cost=time,
    )
    return problem, 0.554571


def catalyst_mixing():
    """The COPS set. The control is singular between two bounded arcs."""

    def reactor(p):
        flow = p["u"] * (10 * p["b"] - p["a"])
        return {"a": flow, "b": -flow - (1 - p["u"]) * p["b"]}

    problem = Problem(
        reactor,
        duration=1.0,
        states={"a": ends(1), "b": ends(0)},
        controls={"u": Variable((0, 1))},
        terminal_cost=lambda p: p["a"] + p["b"] - 1,
    )
    return problem, -0.0480556


def hanging_chain():
    """The COPS set."""
    problem = Problem(
        lambda p: {"y": p["u"], "length": jnp.sqrt(1 + p["u"] ** 2)},
        duration=1.0,
        states={"y": ends(1, 3), "length": ends(0, 4)},
        controls={"u": Variable()},
        running_cost=lambda p: p["y"] * jnp.sqrt(1 + p["u"] ** 2),
    )
    return problem, 5.06848


def orbit_raising():
    """Bryson and Ho (1975), with the thrust's direction as an angle."""

    def spacecraft(p):
        r, u, v, push = p["r"], p["u"], p["v"], 0.1405 / (1 - 0.0749 * p["t"])
        radial = v**2 / r - 1 / r**2 + push * jnp.sin(p["angle"])
        return {"r": u, "u": radial, "v": push * jnp.cos(p["angle"]) - u * v / r}

    problem = Problem(
        spacecraft,
        duration=3.32,
        states={"r": ends(1), "u": ends(0, 0), "v": ends(1)},
        controls={"angle": Variable()},
        boundary={"circular": (lambda _, last: last["v"] * jnp.sqrt(last["r"]), 1)},
        terminal_cost=lambda p: -p["r"],
    )
    return problem, -1.52528


def shuttle_reentry(heating=None):
    """The greatest cross range in degrees, with or without a heating limit, from Betts's book."""

    def density(p):
        return 0.002378 * jnp.exp(-p["h"] / 23_800)

    def shuttle(p):
        v, gamma, psi, alpha = p["v"], p["gamma"], p["psi"], p["alpha"]
        r, per_mass = 20_902_900 + p["h"], density(p) * v**2 * 1345 / (203_000 / 32.174)
        lift = per_mass * (-0.20704 + 0.029244 * alpha)
        drag = per_mass * (0.07854 - 0.61592e-2 * alpha + 0.621408e-3 * alpha**2)
        g, level = 0.14076539e17 / r**2, v / r * jnp.cos(gamma)
        return {
            "h": v * jnp.sin(gamma),
            "latitude": level * jnp.cos(psi),
            "v": -drag - g * jnp.sin(gamma),
            "gamma": (lift * jnp.cos(p["bank"]) - g * jnp.cos(gamma)) / v + level,
            "psi": lift * jnp.sin(p["bank"]) / (v * jnp.cos(gamma))
            + level * jnp.sin(psi) * jnp.tan(p["latitude"]),
        }

    def heat(p):
        cubic = jnp.array([-0.10117249e-5, 0.21286289e-3, -0.19213774e-1, 1.0672181])
        return (
            jnp.polyval(cubic, p["alpha"]) * 17_700 * jnp.sqrt(density(p)) * (1e-4 * p["v"]) ** 3.07
        )

    steep = (radians(-89), radians(89))
    problem = Problem(
        shuttle,
        duration=Variable(guess=2000.0),
        states={
            "h": ends(260_000, 80_000, (0, None)),
            "latitude": ends(0, None, steep),
            "v": ends(25_600, 2500, (1, None)),
            "gamma": ends(radians(-1), radians(-5), steep),
            "psi": ends(radians(90)),
        },
        controls={"alpha": Variable((-90, 90), guess=17), "bank": Variable((steep[0], radians(1)))},
        path={"heating": (heat, (None, heating))},
        terminal_cost=lambda p: -jnp.degrees(p["latitude"]),
    )
    return problem, -30.6255 if heating else -34.1412


def hot_shuttle_reentry():
    return shuttle_reentry(70.0)


def rayleigh():
    """Maurer and Augustin's form with a mixed constraint, from Betts's book."""
    problem = Problem(
        lambda p: {"x": p["v"], "v": p["v"] * (1.4 - 0.14 * p["v"] ** 2) - p["x"] + 4 * p["u"]},
        duration=4.5,
        states={"x": ends(-5), "v": ends(-5)},
        controls={"u": Variable()},
        path={"mixed": (lambda p: p["u"] + p["x"] / 6, (None, 0))},
        running_cost=lambda p: p["u"] ** 2 + p["x"] ** 2,
    )
    return problem, 44.8044


def alp_rider():
    """Betts's stiff problem, which must clear four narrow peaks."""

    def rider(p):
        a, b = p["u"] + p["w"], p["u"] + 2 * p["w"]
        return {
            "y1": a - 10 * p["y1"],
            "y2": b - 2 * p["y2"],
            "y3": 5 * p["y4"] - 3 * p["y3"] + p["u"] - p["w"],
            "y4": 5 * p["y3"] - 3 * p["y4"] + p["u"] + 3 * p["w"],
        }

    def squares(p):
        return sum(p[f"y{i}"] ** 2 for i in (1, 2, 3, 4))

    def clearance(p):
        peaks = ((3, 3, 12), (3, 6, 10), (3, 10, 6), (8, 15, 4))
        return squares(p) - sum(h * jnp.exp(-b * (p["t"] - a) ** 2) for h, a, b in peaks)

    problem = Problem(
        rider,
        duration=20.0,
        states={"y1": ends(2, 2), "y2": ends(1, 3), "y3": ends(2, 1), "y4": ends(1, -2)},
        controls={"u": Variable(), "w": Variable()},
        path={"peaks": (clearance, (0.01, None))},
        running_cost=lambda p: 100 * squares(p) + 0.01 * (p["u"] ** 2 + p["w"] ** 2),
    )
    return problem, 2030.856


def free_flying_robot():
    """Sakawa (1999), as in Betts's book: four thrusters that are either on or off."""

    def robot(p):
        left, right = p["u1"] - p["u2"], p["u3"] - p["u4"]
        ax, ay = (left + right) * jnp.cos(p["a"]), (left + right) * jnp.sin(p["a"])
        return {
            "x": p["vx"],
            "y": p["vy"],
            "a": p["w"],
            "vx": ax,
            "vy": ay,
            "w": (left - right) / 5,
        }

    thrusts = ("u1", "u2", "u3", "u4")
    states = {"x": ends(-10, 0), "y": ends(-10, 0), "a": ends(pi / 2, 0)}
    problem = Problem(
        robot,
        duration=12.0,
        states=states | {name: ends(0, 0) for name in ("vx", "vy", "w")},
        controls={name: Variable((0, 1)) for name in thrusts},
        running_cost=lambda p: sum(p[name] for name in thrusts),
    )
    return problem, 7.910147
