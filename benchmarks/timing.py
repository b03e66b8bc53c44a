"""The clock, and the rule for who runs how often."""

import gc
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")
Clock = Callable[[Callable[[], Any]], tuple[float, Any]]  # makes a call: its seconds and result

_TURNS = 5  # a fast contender spends its budget in this many slices
MIN_CALLS = 3  # however slow a contender is, so that its median can shed one stall


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    """Seconds on the host's clock, and the result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


@dataclass(frozen=True)
class Trial(Generic[Result]):
    """A call to time, on what ``prepare`` makes anew each time, off the clock."""

    call: Callable[[Result], Any]
    prepare: Callable[[], Result]

    @staticmethod
    def of(call: Callable[..., object], *args: object) -> "Trial[None]":
        return Trial(lambda _: call(*args), lambda: None)

    def seconds(self, clock: Clock) -> float:
        prepared = self.prepare()
        return clock(lambda: self.call(prepared))[0]


@dataclass(frozen=True)
class Schedule:
    budget: float = 0.15  # seconds for each contender
    repeats: int | None = None  # a fixed number of calls instead
    clock: Clock = timed

    def race(self, trials: Mapping[Key, Trial[Any]]) -> dict[Key, float]:
        """Each trial's median seconds. They take turns, so that noise falls on all alike."""
        samples: dict[Key, list[float]] = {key: [] for key in trials}
        gc.freeze()  # or whoever sets off a collection pays to scan every imported library
        while waiting := [key for key in trials if self._wants_more(samples[key])]:
            for key in waiting:
                samples[key] += self._turn(trials[key])
        gc.unfreeze()
        return {key: statistics.median(seconds) for key, seconds in samples.items()}

    def _turn(self, trial: Trial[Any]) -> list[float]:
        samples = [trial.seconds(self.clock)]
        while not self.repeats and sum(samples) < self.budget / _TURNS:
            samples.append(trial.seconds(self.clock))
        return samples

    def _wants_more(self, samples: list[float]) -> bool:
        if self.repeats:
            return len(samples) < self.repeats
        return len(samples) < MIN_CALLS or sum(samples) < self.budget
