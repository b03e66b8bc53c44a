"""Times whole training steps on real DGL and on mpkernels. Run it as ``make bench-models``.

A run of all the default models rewrites the table in docs/performance.md.
"""

import argparse
from pathlib import Path

import torch

from benchmarks.arguments import count, seconds
from benchmarks.models.catalogue import ALL, CLIENTS, MODELS
from benchmarks.models.measure import measure
from benchmarks.models.report import Run, line
from benchmarks.report import DOCS
from benchmarks.run import processor
from benchmarks.timing import MIN_CALLS

_METHOD = """\
The run had {threads} threads ({processor}) and torch {torch}. A step is batching, where the
program batches, then the forward pass, the loss, the backward pass and Adam's update, in float32.
Each model runs in two fresh processes, one for each library, from the same weights and inputs.
Their outputs and gradients must first agree to rounding, with dropout off. After a warm-up step
they take turns, until each has made at least {calls} steps and spent {budget:g} seconds, and the
table gives the median. "MB" is the peak growth of resident memory during a step, with our page
pool emptied first. "Products" is the part of our step that torch spends in matrix products, which
faster message passing alone cannot remove."""


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    run = Run.joined(options.redraw) if options.redraw else _measure_all(options)
    print(f"\n{run.markdown()}")
    if run.rows.keys() == MODELS.keys():
        run.write_into(DOCS / "performance.md")
        print("Wrote docs/performance.md")


def _measure_all(options: argparse.Namespace) -> Run:
    setup = {"torch": torch.__version__, "processor": processor(), "calls": MIN_CALLS}
    run = Run(_METHOD.format(**setup, **vars(options)))
    for name in options.models:
        run.rows[name] = measure(name, options.threads, options.budget)
        print(line(name, run.rows[name]), flush=True)
        run.save(options.out)
    return run


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add, chosen = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    chosen("--models", nargs="+", choices=ALL, metavar="MODEL", help="any of: %(choices)s")
    clients = "all the models of `make test-clients`, which need MPKERNELS_DATA"
    chosen("--clients", dest="models", action="store_const", const=CLIENTS, help=clients)
    redraw = "report saved runs as one, and measure nothing: later rows win"
    chosen("--redraw", nargs="+", type=Path, metavar="JSON", help=redraw)
    add("--threads", type=count, help="default: %(default)s")
    add("--budget", type=seconds, help="seconds a library gets for a model (%(default)s)")
    add("--out", type=Path, help="where the run is saved as it goes (%(default)s)")
    parser.set_defaults(models=MODELS, threads=2, budget=3.0, out=Path("build/models.json"))
    return parser


if __name__ == "__main__":
    main()
