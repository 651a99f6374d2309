"""What every plot shares."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsim.parsers.saving import replacing

BEFORE, AFTER = "#d1603d", "#1f6fb2"


def style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize="medium", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.margins(x=0)


def save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
