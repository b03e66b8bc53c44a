"""How well the classes ``y`` of a graph's nodes agree along its edges.

A measure is NaN where it is undefined, as with no edges, or for most with only one class.
Counts are exact. The measures of homophily then divide them in float32, as DGL's do.
"""

import torch
from torch import Tensor

from mpkernels._arguments import checked_chance
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.rows import describe
from mpkernels._limits import check_room
from mpkernels._structure.rewiring import only_relation
from mpkernels._tensors import check_values
from mpkernels.transforms._symmetric import to_bidirected


def node_homophily(graph: DGLGraph, y: Tensor) -> float:
    """The mean, over the nodes, of the share of their in-edges that come from their class in ``y``.

    A node with no in-edges counts as 0.
    """
    agreeing = _agreeing(graph, _classes(graph, y, "node_homophily"))
    return float((agreeing.float() / graph.in_degrees().clamp(min=1)).mean())


def edge_homophily(graph: DGLGraph, y: Tensor) -> float:
    """The share of the edges that join two nodes of one class in ``y``."""
    agreeing = _agreeing(graph, _classes(graph, y, "edge_homophily"))
    return float(agreeing.sum().float() / graph.num_edges())


def linkx_homophily(graph: DGLGraph, y: Tensor) -> float:
    """By how much each class of ``y`` gets more in-edges from itself than its size would give.

    The excesses are summed, and divided by one less than the number of classes, which count from 0.
    """
    classes = _classes(graph, y, "linkx_homophily")
    lowest, highest = map(int, y.long().aminmax()) if len(y) else (0, 0)
    if lowest < 0:
        raise DGLError(f"y must number the classes from 0, but holds {lowest}")
    own = _by_class(classes, _agreeing(graph, classes))
    own_shares = own / _by_class(classes, graph.in_degrees()).clamp(min=1)
    excess = own_shares.float() - _shares(classes.bincount()).float()
    return float(excess.clamp(min=0).sum() / highest)


def adjusted_homophily(graph: DGLGraph, y: Tensor) -> float:
    """``edge_homophily`` of ``to_bidirected`` and ``y``, scaled so that chance gives 0."""
    classes, graph = _classes(graph, y, "adjusted_homophily"), to_bidirected(graph)
    chance = _shares(_by_class(classes, graph.in_degrees())).square().sum().float()
    return float((edge_homophily(graph, classes) - chance) / (1 - chance))


def edge_label_informativeness(graph: DGLGraph, y: Tensor, eps: float = 1e-8) -> float:
    """How much the class in ``y`` at one end of an edge tells of that at the other, from 0 to 1.

    The edge is drawn evenly from ``to_bidirected``. ``eps`` is added to each joint probability.
    """
    classes, graph = _classes(graph, y, "edge_label_informativeness"), to_bidirected(graph)
    joint = _joint(graph, classes, torch.ones_like(classes))
    return float(2 - _entropy(joint + checked_chance(eps, "eps")) / _entropy(_shares(joint.sum(0))))


def node_label_informativeness(graph: DGLGraph, y: Tensor, eps: float = 1e-8) -> float:
    """As ``edge_label_informativeness`` with ``y`` and ``eps``, but a node is drawn first."""
    classes, graph = _classes(graph, y, "node_label_informativeness"), to_bidirected(graph)
    degrees = graph.in_degrees().double()
    joint = _joint(graph, classes, 1 / degrees) + checked_chance(eps, "eps")
    starts, ends = _shares(classes.bincount()), _shares(_by_class(classes, degrees))
    terms = torch.xlogy(joint, joint / torch.outer(starts, ends))
    return float(terms[:, ends != 0].sum() / _entropy(starts))


def _classes(g: DGLGraph, y: Tensor, caller: str) -> Tensor:
    """Each node's class, as a place among those that occur."""
    count = only_relation(g, caller).adjacency.num_src
    check_values(y, "y")
    if y.shape not in ((count,), (count, 1)) or y.is_complex():
        raise DGLError(f"y must hold one class for each of {count} nodes, but is {describe(y)}")
    dtype = torch.float64 if y.is_floating_point() else torch.int64
    return y.detach().flatten().to(g.device, dtype).unique(return_inverse=True)[1]


def _agreeing(g: DGLGraph, classes: Tensor) -> Tensor:
    """How many in-edges of each node come from its own class."""
    src, dst = g.edges()
    return dst[classes[src] == classes[dst]].bincount(minlength=len(classes))


def _joint(g: DGLGraph, classes: Tensor, weights: Tensor) -> Tensor:
    """The probability of each pair of classes, if an edge has the weight of its source."""
    (src, dst), count = g.edges(), len(classes.bincount())
    check_room(4 * count**2 * torch.float64.itemsize, f"the pairs of {count} classes", g.device)
    pairs = classes[src] * count + classes[dst]
    return _shares(pairs.bincount(weights[src].double(), count**2)).view(count, count)


def _by_class(classes: Tensor, values: Tensor) -> Tensor:
    return classes.bincount(values.double())


def _shares(counts: Tensor) -> Tensor:
    return counts.double() / counts.sum()


def _entropy(chances: Tensor) -> Tensor:
    return torch.special.entr(chances).sum()
