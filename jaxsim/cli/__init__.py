"""The ``jaxsim`` command."""

import gc
import io
import sys
import warnings

import jax
import typer

from jaxsim import EngineError, ModelError, ModelWarning, TrimError
from jaxsim.cli.console import on_best_device, warn
from jaxsim.cli.export import export
from jaxsim.cli.fit import fit
from jaxsim.cli.fly import fly
from jaxsim.cli.init import init
from jaxsim.cli.inspect import inspect
from jaxsim.cli.interrupts import handling_interrupts
from jaxsim.cli.plan import plan
from jaxsim.cli.replay import replay
from jaxsim.cli.run import run
from jaxsim.cli.study import study
from jaxsim.cli.tune import tune
from jaxsim.cli.verify import verify

app = typer.Typer(
    help="Fly JSBSim aircraft in batches, and tune their autopilots by gradient descent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (init, tune, fit, fly, study, run, plan, verify, replay, inspect, export):
    # Three choose a device by their batch size. The others fly a few aircraft at most.
    app.command()(_command if _command in (tune, fly, study) else on_best_device(1)(_command))


def main(arguments: list[str] | None = None) -> None:
    """Run the command. An error in the user's input prints one message, and exits with 2."""
    gc.set_threshold(50_000)  # collect rarely: tracing makes many objects but little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), handling_interrupts():
        warnings.simplefilter("default", ModelWarning)
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        try:
            app(arguments, prog_name="jaxsim")
        except (ModelError, TrimError, EngineError, OSError) as error:
            _fail(str(error))
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            _fail("there is not enough memory; make the batch, the flight or its records smaller")


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
