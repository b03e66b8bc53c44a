"""Random programs agree with their composition, in values and in first and second derivatives."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mpkernels._primitives.programs import Output, apply, cat, constant, dropout, norm
from tests.ops import cases
from tests.programs.checks import Call

PLACES = ["u", "v", "e", "shared", 0]
UNARY = ["neg", "abs", "sin", "atan", "tanh", "sigmoid", "relu", "gelu", "softsign", "detach"]
BINARY = ["add", "sub", "mul", "mul", "add", "maximum", "minimum", "clamp_min", "leaky_relu", "elu"]


def changed(random, call, x, others):
    """One more operation on ``x``. None lets values grow fast, or leaves its domain."""
    fitting = [y for y in others if broadcasts(x.shape, y.shape)] + [constant(1)]
    y, z = random.choice(fitting), random.choice([x, constant(2)])
    choices = [
        lambda: apply(random.choice(UNARY), x),
        lambda: apply(random.choice(BINARY), x, y),
        lambda: apply(random.choice(BINARY), y, x),
        lambda: x / (y * y + 1),
        lambda: apply("where", x > constant(0), y, z),
        lambda: dropout(x, constant(0), call.seed()),
        lambda: x.broadcast_to((2, *x.shape)),
        lambda: x.reshape(x.shape[::-1]),
    ]
    if x.shape:
        dims = random.sample(range(len(x.shape)), len(x.shape))
        some, keepdim = dims[: random.randint(1, len(dims))], random.random() < 0.7
        start, step = random.randrange(x.shape[dims[0]]), random.randint(1, 2)
        choices += [
            lambda: x.sum(some, keepdim),
            lambda: norm(x * x + 1, some, keepdim),
            lambda: x.permute(dims),
            lambda: x.slice(dims[0], start, None, step),
            lambda: cat([x, apply("cos", x).slice(dims[0], start, None)], dims[0]),
        ]
    return random.choice(choices)()


def broadcasts(a, b):
    return all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))


def random_outputs(random, call):
    whole = [random.choice([1, 2, 3, 4, 8, 10, 17]) for _ in range(random.randint(0, 2))]
    values = []
    for _ in range(random.randint(1, 4)):
        shape = [random.choice([size, size, 1]) for size in whole][random.choice([0, 0, 1]) :]
        values.append(call.operand(random.choice(PLACES), shape))
    for _ in range(random.randint(1, 8)):
        values.append(changed(random, call, random.choice(values[-3:]), values))
    outputs = []
    for value in [values[-1], *random.choices(values, k=random.randint(0, 2))]:
        place = random.choice(PLACES)
        reducer = "sum" if place in ("e", "shared") else random.choice(cases.REDUCERS)
        outputs.append(Output(value, place, reducer))
    return outputs


@settings(max_examples=3 * settings.default.max_examples)
@given(st.randoms(use_true_random=True))
def test_a_random_program_is_its_composition(random):
    torch.manual_seed(random.getrandbits(32))
    cpu = torch.device("cpu")
    call = Call(cases.small(cpu) if random.random() < 0.7 else cases.uniform(40, 600, cpu))
    call.check(random_outputs(random, call), order=2)
