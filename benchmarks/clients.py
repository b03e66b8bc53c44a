"""A training step of dgllife's and matgl's models, on real DGL and on mpkernels under its name.

It needs ``MPKERNELS_DATA``, and the environment that ``make test-clients`` sets up:
``build/clients/bin/python -m benchmarks.clients``. Those tests check what these steps compute.
"""

import argparse
import tempfile
from concurrent.futures import Executor
from contextlib import ExitStack

from benchmarks.timing import Schedule, Trial
from tests.clients import workers

LIBRARIES = ("dgl", "mpkernels")
CLIENT_OF = {name: client for client, names in workers.PROGRAMS.items() for name in names}


def step(process: Executor, name: str) -> None:
    process.submit(workers.train_step, CLIENT_OF[name], name).result()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.clients", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CLIENT_OF, default=list(CLIENT_OF))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each cell")
    options = parser.parse_args(arguments)

    print("| Client | Model | DGL (ms) | mpkernels (ms) | Times as fast |\n|---|---|--:|--:|--:|")
    with ExitStack() as stack:
        processes = {}
        for library in LIBRARIES:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            processes[library] = stack.enter_context(
                workers.worker(library, folder, options.threads)
            )
        for name in options.models:
            for process in processes.values():
                step(process, name)  # builds the model and its graphs
            trials = {library: Trial.of(step, each, name) for library, each in processes.items()}
            seconds = Schedule(options.budget).race(trials)
            theirs, ours = (seconds[library] * 1e3 for library in LIBRARIES)
            row = CLIENT_OF[name], name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}"
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
