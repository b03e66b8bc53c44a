"""Records a reduce function, so that its work can be done for all nodes at once.

The recording of one bucket serves them all, unless the function read a size or did something that
may differ from call to call. Then each bucket is recorded, and they must differ only in numbers. As
soon as any tensor has to be computed, the function goes on bucket by bucket on the plain path.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._fusion import calls, sources
from mpkernels._fusion.deferred import Deferred, Delivery, Leaf, Value
from mpkernels._fusion.lowering import Lowering
from mpkernels._fusion.recording import Recording
from mpkernels._fusion.running import evaluate
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.storing import settle
from mpkernels._fusion.terms import Axes, Unknown

Messages = Mapping[str, Value | Tensor]


class Mail:
    """The messages in buckets, as the plain path has them. They are computed on the first read."""

    def __init__(
        self, scope: Scope, messages: Messages, split: Callable[[Tensor], list[Tensor]]
    ) -> None:
        self.messages, self._scope, self._split = messages, scope, split
        self._parts: dict[Any, list[Tensor]] = {}

    def computed(self) -> dict[str, Tensor]:
        settle(self._scope, [x for x in self.messages.values() if isinstance(x, Value)])
        return {n: x.result if isinstance(x, Value) else x for n, x in self.messages.items()}

    def deliver(self) -> None:
        if not self._parts:
            self._parts.update({name: self._split(x) for name, x in self.computed().items()})

    def part(self, key: str | Value, bucket: int) -> Tensor:
        """Of the messages that have this name, or of a dropout's mask."""
        self.deliver()
        if isinstance(key, Value) and key not in self._parts:
            self._parts[key] = self._split(key.replayed())
        return self._parts[key][bucket]


class MailboxRecording(Recording):
    def __init__(self, scope: Scope, mail: Mail) -> None:
        super().__init__(scope)
        self.mail, self.results = mail, list[dict[str, Any]]()
        self.is_whole = True  # whether nothing was computed yet
        self.serves_all = True  # whether the other buckets would do the same
        self._masks: dict[Any, Value] = {}

    def begin(self, count: int, degree: int) -> dict[str, Tensor]:
        """The mailbox of the next bucket."""
        self.leads = {"n": (count,), "nd": (count, degree), "m": (count * degree,)}
        self._draws = 0
        return {name: self._mailed(name, x) for name, x in self.mail.messages.items()}

    def _mailed(self, key: str | Value, x: Value | Tensor) -> Deferred:
        call = Delivery(self.mail.part, key, len(self.results))
        if isinstance(x, Value):
            _, row, dtype, _ = x.template.layout
            return self.defer(sources.copy_of(x, "nd", row, dtype, call))
        return self.defer(sources.copy_of(Leaf(x, "e"), "nd", x.shape[1:], x.dtype, call))

    def node_field(self, rows: Callable[[], Tensor], gather: Delivery) -> Tensor:
        """A field with ``rows`` for all destinations, of which ``gather`` gives the bucket's."""
        if self.is_open and self.scope.is_in_own_modes():
            with self.scope.own_modes():
                if sources.fits(self.scope, ("v", x := rows(), "")):
                    leaf = Leaf(x, "v")
                    return self.defer(sources.copy_of(leaf, "n", x.shape[1:], x.dtype, gather))
        self.pause("a field that cannot be recorded")
        return gather()

    def mask(self, axes: Axes, row: Shape, rate: float) -> Deferred:
        """Each bucket takes its part of one mask."""
        self._draws += 1
        if (key := (self._draws, row, rate)) not in self._masks:
            self._masks[key] = sources.noise(self.scope, row, rate)
        mask = self._mailed(self._masks[key], self._masks[key])
        return mask if axes == "nd" else self.known(Tensor.flatten, (mask, 0, 1), {})

    def note_size(self) -> None:
        self.serves_all &= not self.is_open

    def before_running(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.serves_all &= func in calls.REPEATABLE
        super().before_running(func, args, kwargs)

    def before_editing(self, tensors: list[Tensor], why: str) -> None:
        self.compute_all(why)

    def compute(self, values: Sequence[Value], why: str) -> None:
        self.compute_all(why)
        with self.scope.own_modes():
            for value in values:
                value.replayed()

    def compute_all(self, why: str) -> None:
        if self.is_whole:
            self.is_whole = self.is_open = False
            self.scope.note_stop(why)
        with self.scope.own_modes():
            self.mail.deliver()
            for value in self.reachable():
                value.replayed()
            for fields in self.results:
                fields.update({n: x.replayed() for n, x in fields.items() if isinstance(x, Value)})

    def end(self, result: dict[str, Any]) -> None:
        """Takes the bucket's values, once its deferred tensors are dropped."""
        self.results.append(result)
        if self.reachable():
            self.compute_all("a tensor that outlives the reduce function")
        elif self.is_whole and not all(map(self._is_on_nodes, result.values())):
            self.compute_all("a result that is not floats made of the mailbox")
        self._made.clear()

    def _is_on_nodes(self, x: Any) -> bool:
        if not isinstance(x, Value) or not x.template.expr:
            return False
        return x.template.layout.axes == "n" and self.scope.adopts(x.template.layout.dtype)

    def for_all_nodes(self, buckets: Callable[[], Tensor]) -> dict[str, Tensor] | None:
        """The results, unless the buckets' recordings differ. ``buckets`` gives each node's."""
        first, *others = self.results
        lowering = Lowering(self.scope, self.scope.adjacency, buckets() if others else None)
        try:
            if any(fields.keys() != first.keys() for fields in others):
                raise Unknown
            roots = [lowering.expr(*[fields[name] for fields in self.results]) for name in first]
        except Unknown:
            self.compute_all("work that differs from degree to degree")
            return None
        self.scope.note_fused("all mailboxes at once")
        return dict(zip(first, evaluate(self.scope, roots, "v", lowering.inputs), strict=True))
