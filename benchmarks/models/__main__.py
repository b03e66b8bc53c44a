"""Times whole training steps on real DGL, and on mpkernels without and with ``fuse``.

Run it as ``make bench-models``. A run of all the default models rewrites its tables in
docs/performance.md, and docs/models.svg and docs/models.json.
"""

import argparse
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.arguments import count, seconds
from benchmarks.models.catalogue import ALL, CLIENTS, IN_PYG, MODELS
from benchmarks.models.measure import measure
from benchmarks.models.report import Run, line, pyg_markdown, write_into
from benchmarks.models.ways import COMPILED, DGL, FUSED, PYG
from benchmarks.report import DOCS
from benchmarks.results import US
from benchmarks.run import processor
from benchmarks.timing import MIN_CALLS

_CAPTION = "Whole steps of unedited DGL programs, on {threads} CPU threads ({processor})."
_METHOD = """\
The run had {threads} threads ({processor}) and torch {torch}. A step is batching, where the
program batches, then the forward pass, the loss, the backward pass and Adam's update, in float32.
Each model runs in three fresh processes: on DGL, on mpkernels, and on mpkernels with
`fuse(model)`. From the same weights and inputs, our outputs and gradients must first agree with
DGL's to rounding, with dropout off. The three then take turns, until each has made at least
{calls} steps and spent {budget:g} seconds, and the table gives the median. "Bound" is the speed-up
that would remain if the fused step ran nothing but its matrix products. "MB" is the peak growth of
resident memory during a step, with our page pool emptied first, and "Memory" is the fused step's
over DGL's. Below, "First step" is what `fuse` adds to the time by which a process's first step
exceeds its median. "New size" is one step on a new graph with up to 5% fewer edges, as a multiple
of the median, without and with `fuse`. It includes sorting that graph's edges."""
_PYG_METHOD = """\
These are the same models as `MessagePassing` layers of PyG {pyg}, with the same weights and
batches, on {threads} threads ({processor}) and torch {torch}. Their outputs and gradients agree
with ours. "Compiled" is `torch.compile` with Inductor and `dynamic=True`, and "Compiling" is what
it adds to the first step when its cache is empty."""


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    setup = {"torch": torch.__version__, "processor": processor(), "calls": MIN_CALLS}
    setup |= {"threads": options.threads, "budget": options.budget}
    if options.pyg:
        _compare_with_pyg(options, _PYG_METHOD.format(**setup, pyg=version("torch_geometric")))
    elif options.redraw is None:
        _publish(_measure_all(options, Run(_METHOD.format(**setup), _CAPTION.format(**setup))))
    else:
        _publish(Run.joined(options.redraw or [DOCS / "models.json"]))


def _measure_all(options: argparse.Namespace, run: Run) -> Run:
    for name in options.models:
        run.rows[name] = measure(name, (DGL, US, FUSED), options.threads, options.budget)
        print(line(name, run.rows[name]), flush=True)
        run.save(options.out)
    return run


def _publish(run: Run) -> None:
    print(f"\n{run.markdown()}")
    if run.rows.keys() == MODELS.keys():
        write_into(DOCS / "performance.md", "make bench-models", run.markdown())
        (DOCS / "models.svg").write_text(run.chart(), "utf-8")
        run.save(DOCS / "models.json")
        print("\nWrote performance.md, models.svg and models.json in docs")


def _compare_with_pyg(options: argparse.Namespace, method: str) -> None:
    ways = FUSED, PYG, COMPILED
    rows = {name: measure(name, ways, options.threads, options.budget) for name in IN_PYG}
    print(markdown := pyg_markdown(rows, method))
    write_into(DOCS / "performance.md", "make bench-models ARGS=--pyg", markdown)
    print("\nWrote docs/performance.md")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add, chosen = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    chosen("--models", nargs="+", choices=ALL, metavar="MODEL", help="any of: %(choices)s")
    clients = "all the models of `make test-clients`, which need MPKERNELS_DATA"
    chosen("--clients", dest="models", action="store_const", const=CLIENTS, help=clients)
    pyg = f"time {' and '.join(IN_PYG)} in PyG, eager and compiled, and rewrite that table"
    chosen("--pyg", action="store_true", help=pyg)
    redraw = "report saved runs (docs/models.json) as one, and measure nothing: later rows win"
    chosen("--redraw", nargs="*", type=Path, metavar="JSON", help=redraw)
    add("--threads", type=count, help="default: %(default)s")
    add("--budget", type=seconds, help="seconds a contender gets for a model (%(default)s)")
    add("--out", type=Path, help="where the run is saved as it goes (%(default)s)")
    parser.set_defaults(models=MODELS, threads=2, budget=4.0, out=Path("build/models.json"))
    return parser


if __name__ == "__main__":
    main()
