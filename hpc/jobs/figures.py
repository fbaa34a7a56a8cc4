"""The look that all figures share. Nothing here needs a screen or touches pyplot's state."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from hpc.io.atomic import replacing
from hpc.jobs.folder import FORMAT_VERSION

SIGNED, POSITIVE = "RdBu_r", "viridis"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 4),
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "image.origin": "lower",
    "savefig.dpi": 130,
}


@contextlib.contextmanager
def figure(
    path: Path,
    rows: int = 1,
    columns: int = 1,
    panel: tuple[float, float] = (3.6, 2.7),
    **grid: Any,
) -> Iterator[tuple[Figure, list[Any]]]:
    """A figure and its axes in reading order; it is saved when the block ends."""
    with mpl.rc_context(_STYLE):
        drawing = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
        yield drawing, list(drawing.subplots(rows, columns, squeeze=False, **grid).flat)
        for axes in drawing.axes:
            # Over a decade or two, matplotlib labels minor ticks until they overlap.
            if axes.get_xscale() == "log" and max(axes.get_xlim()) > 10 * min(axes.get_xlim()):
                axes.tick_params(axis="x", which="minor", labelbottom=False)
        with replacing(path, durable=False) as partial:
            drawing.savefig(partial, format="png", metadata={"format_version": str(FORMAT_VERSION)})


def save_animation(
    path: Path, frames: Iterable[NDArray[Any]], colours: Any, width: int = 512
) -> None:
    """A looping GIF of [y, x] frames whose values run from 0 to 1."""
    palette = colours.resampled(256)(range(256), bytes=True)[:, :3].tobytes()
    images = []
    for frame in frames:
        size = (width, min(2 * width, max(32, round(width * frame.shape[0] / frame.shape[1]))))
        grey = Image.fromarray((255 * frame[::-1].clip(0, 1)).astype("uint8"))
        images.append(grey.resize(size, Image.Resampling.BICUBIC))
        images[-1].putpalette(palette)
    with replacing(path, durable=False) as partial:
        images[0].save(
            partial,
            "GIF",
            save_all=True,
            append_images=images[1:],
            duration=120,
            loop=0,
            optimize=False,
        )
