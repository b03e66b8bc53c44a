"""The summary as a picture: each library's speed on each op, with DGL's as the unit."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch

from benchmarks.ops import OPS
from benchmarks.results import MODES, NAMES, US, Results, mean

_COLOURS = {US: "#2563eb", "torch": "#f5b14c", "pyg": "#7fc8b4", "dgl": "#b4bac4"}
_INK, _FAINT = "#1f2937", "#6b7280"
_STYLE = {"font.size": 10, "text.color": _INK, "svg.hashsalt": "benchmark"}
_BAR = 0.2  # in rows
# What fits a screen: small and large leads from each family. The page has every op.
_DRAWN = (
    "copy_u_sum",
    "copy_u_max",
    "u_mul_e_sum",
    "u_dot_v",
    "u_add_v",
    "edge_softmax_heads",
    "gcn",
    "gat",
)


def draw(results: Results, path: Path) -> None:
    """Needs DGL's times, since they are the unit."""
    timed = [name for name in OPS if results.speedup(name, MODES[0], "dgl")]
    names = [name for name in _DRAWN if name in timed] or timed
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        layout = ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.1)
        figure = Figure(figsize=(10.5, 1.1 + 0.55 * len(names)), layout=layout)
        panels = figure.subplots(1, len(MODES), sharex=True, sharey=True)
        for axes, mode in zip(panels, MODES, strict=True):
            _draw_panel(axes, results, names, mode)
        panels[0].set_yticks(range(len(names)), [OPS[name].title for name in names], color=_INK)
        panels[0].set_ylim(len(names) - 0.5, -0.5)
        title = "Speed as a multiple of DGL's (longer is faster)"
        figure.suptitle(title, x=0.015, ha="left", size=14, weight="bold")
        caption = (
            f"Geometric mean over graphs and widths; layers on one of each. {results.setup[0]}"
        )
        figure.supxlabel(caption, x=0.015, ha="left", size=8.5, color=_FAINT)
        keys = [Patch(color=colour, label=NAMES[name]) for name, colour in _COLOURS.items()]
        figure.legend(
            handles=keys,
            loc="upper right",
            ncols=4,
            frameon=False,
            handlelength=1,
            columnspacing=1.2,
        )
        figure.savefig(path, dpi=150, facecolor="white", metadata={"Date": None})


def _draw_panel(axes: Axes, results: Results, names: list[str], mode: str) -> None:
    for row, name in enumerate(names):
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f7fa", linewidth=0)
        times = [cell.seconds[mode] for cell in results.cells_of(name)]
        speeds = {
            library: speed
            for library in _COLOURS
            if (speed := mean(t["dgl"] / t[library] for t in times if library in t))
        }
        for slot, (library, speed) in enumerate(speeds.items()):
            y = row + (slot - (len(speeds) - 1) / 2) * _BAR
            bar = axes.barh(y, speed, _BAR * 0.88, color=_COLOURS[library])
            label = f"{speed:.1f}\N{MULTIPLICATION SIGN}"
            if library == US:
                axes.bar_label(bar, [label], padding=3, color=_COLOURS[US], weight="bold")
            else:
                axes.bar_label(bar, [label], padding=3, color=_FAINT, size=7.5)
    axes.set_title(mode.capitalize(), loc="left", size=11, color=_FAINT)
    axes.margins(x=0.12)
    axes.set_xticks([])
    axes.tick_params(length=0, pad=8)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_color(_COLOURS["dgl"])
