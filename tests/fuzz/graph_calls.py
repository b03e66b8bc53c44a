"""Every public call of the graph API, and good arguments for each, found by their names."""

import copy
import inspect
import pickle
import random
from collections.abc import Mapping

import numpy as np
import scipy.sparse
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import ops
from tests.graphs import twins

KINDS = [*twins.CATALOGUE, "tree", "lazy block"]


class World:
    """A graph with the fields ``h`` and ``w``, one of its edge types, and random arguments."""

    def __init__(self, kind, seed):
        self.random, self.tensors = random.Random(seed), torch.Generator().manual_seed(seed)
        self.choice = self.random.choice
        if kind == "tree":
            self.g = twins.filled(mp.graph(([1, 2, 3, 4], [0, 0, 1, 1])))
        elif kind == "lazy block":
            self.g = mp.to_block(twins.CATALOGUE["homogeneous"](mp))
        else:
            self.g = twins.CATALOGUE[kind](mp)
        self.etype = self.choice(self.g.canonical_etypes)
        self.ntype = self.etype[0]
        self.counts = dict(zip("uve", self.g._relation(self.etype).adjacency.counts, strict=True))

    def ids(self, side, count=2):
        """Distinct sources, destinations or edges."""
        limit = self.counts[side]
        return torch.tensor(self.random.sample(range(limit), min(count, limit)), dtype=torch.int64)

    def ends(self, end):
        return self.g.edges(etype=self.etype)[end][:2]

    def floats(self, rows, *shape):
        rows = self.counts.get(rows, rows)
        return torch.rand(rows, *shape, generator=self.tensors, dtype=torch.float64) + 1

    def by_type(self, name, value):
        return value if self.g.is_homogeneous else {name: value}

    def functions(self):
        builtins = fn.copy_u("h", "m"), fn.u_mul_e("h", "w", "m"), fn.e_div_v("w", "h", "m")
        message = self.choice([*builtins, lambda edges: {"m": edges.src["h"], **edges.data}])
        return message, self.choice([fn.sum("m", "o"), fn.max("m", "h"), _first_message])


def _first_message(nodes):
    return {"o": nodes.mailbox["m"][:, 0]}


def _one_of(*values):
    return lambda w: w.choice(values)


def _pair(w):
    return torch.tensor([0, 2, 1]), torch.tensor([1, 1, 0])


def _edge_data(w):
    compressed = torch.tensor([0, 1, 1, 3]), torch.tensor([1, 0, 2]), torch.tensor([2, 0, 1])
    return w.choice([_pair(w), ("coo", _pair(w)), ("csr", compressed), [(0, 1), (2, 2)]])


def _matrices(w):
    dense = [w.floats(2, 3), w.floats(1, 3)]
    return list(map(w.choice([torch.Tensor.to_sparse_csr, scipy.sparse.csr_array]), dense))


def _marked(w):
    g = w.g.clone()
    for table in g._tables():
        table.fields[mp.NTYPE] = torch.arange(table.rows.total) % 2
    return g


def _sorted_by_tag(w):
    if w.g.is_homogeneous and not w.g.is_block:
        w.g = mp.sort_csc_by_tag(w.g, torch.arange(w.counts["u"]) % 2)
    return w.g


def _permutations(w):
    return {"nodes_perm": w.ids("u", 99), "edges_perm": w.ids("e", 99), "k": 1}


_REDUCERS = "sum", "mean", "max", "min"
_OPERATORS = "add", "mul", "div", "dot", "lshift"

GOOD = {
    "self g graph G block": lambda w: w.g,
    "graphs": lambda w: [w.g, w.g.clone()],
    "etype": lambda w: w.etype,
    "ntype": lambda w: w.ntype,
    "etypes metapath": lambda w: [w.etype],
    "ntypes": lambda w: w.g.ntypes,
    "u vid nids source": lambda w: w.ids("u"),
    "v": lambda w: w.ids("v"),
    "eid eids edges": lambda w: w.ids("e"),
    "nodes always_preserve": lambda w: w.by_type(w.ntype, w.ids("u")),
    "exclude_edges edge_subgraph.edges": lambda w: w.by_type(w.etype, w.ids("e")),
    "filter_nodes.nodes apply_nodes.v": lambda w: w.ids("u"),
    "predecessors.v successors.v": lambda w: 0,
    "edge_ids.u": lambda w: w.ends(0),
    "edge_ids.v": lambda w: w.ends(1),
    "dst_nodes src_nodes": lambda w: {ntype: w.g.nodes(ntype) for ntype in w.g.ntypes},
    "nodes_generator": lambda w: [w.ids("v"), w.ids("v")],
    "edges_generator": lambda w: [w.ids("e"), w.ids("e")],
    "message_func apply_edges.func": lambda w: w.functions()[0],
    "reduce_func": lambda w: w.functions()[1],
    "func apply_node_func": lambda w: lambda nodes: {"h": nodes.data["h"]},
    "predicate": lambda w: lambda batch: torch.arange(len(batch)) % 2 == 0,
    "etype_dict": lambda w: {etype: w.functions() for etype in w.g.canonical_etypes},
    "cross_reducer": _one_of(*_REDUCERS, "stack"),
    "initializer": lambda w: mp.init.zero_initializer,
    "field name feat": lambda w: "h",
    "weight": lambda w: "h",
    "edges.feat edges.weight select_topk.weight prob eweight_name": lambda w: "w",
    "ndata node_attrs node_feat_names": lambda w: ["h"],
    "edata edge_attrs edge_feat_names": lambda w: ["w"],
    "k num fanout num_samples num_edges seed.val": _one_of(1, 2),
    "gid sortby": lambda w: 0,
    "num_nodes num_src_nodes num_dst_nodes": lambda w: 3,
    "data data_dict": _edge_data,
    "heterograph.data_dict": lambda w: {("a", "r", "b"): _edge_data(w), ("b", "s", "b"): _pair(w)},
    "num_nodes_dict": lambda w: {"a": 3, "b": 3},
    "add_nodes.data": lambda w: {"h": w.floats(2, 2), "new": w.floats(2)},
    "add_nodes.num": lambda w: 2,
    "add_edges.data": lambda w: {"w": w.floats(2, 1), "new": w.floats(2)},
    "utype vtype ntype_attr etype_attr eid_attr return_counts": _one_of("a", "b"),
    "rand_bipartite.etype bipartite_from_scipy.etype bipartite_from_networkx.etype": _one_of("r"),
    "sp_mat": lambda w: scipy.sparse.coo_array(np.eye(3)),
    "nx_graph": lambda w: twins.two_sided(),
    "u_attrs": lambda w: ["x"],
    "v_attrs": lambda w: ["y"],
    "e_attrs": lambda w: ["w"],
    "edge_id_attr_name": lambda w: "id",
    "from_networkx.node_attrs": lambda w: ["bipartite"],
    "to_heterogeneous.G": _marked,
    "to_heterogeneous.ntypes to_heterogeneous.etypes": lambda w: ["a", "b"],
    "ntype_field etype_field": lambda w: mp.NTYPE,
    "metagraph redundancy stream": lambda w: None,
    "idtype": _one_of(torch.int32, torch.int64),
    "device output_device ctx": lambda w: "cpu",
    "form": _one_of("uv", "eid", "all"),
    "order": _one_of("eid", "srcdst"),
    "fmt formats scipy_fmt": _one_of("coo", "csr"),
    "edge_dir": _one_of("in", "out"),
    "fill_data": _one_of(2.0, "mean", None),
    "aggregator": _one_of("arbitrary", "sum"),
    "node_permute_algo": _one_of("rcmk", "custom"),
    "edge_permute_algo": _one_of("dst", "custom"),
    "permute_config": _permutations,
    "node_split set_batch_num_nodes.val": lambda w: {
        ntype: w.g.batch_num_nodes(ntype) for ntype in w.g.ntypes
    },
    "edge_split set_batch_num_edges.val": lambda w: {
        etype: w.g.batch_num_edges(etype) for etype in w.g.canonical_etypes
    },
    "graph_feat": lambda w: w.floats(w.g.batch_size, 2),
    "op reduce_op reducer": _one_of(*_REDUCERS),
    "gspmm.op gsddmm.op sampled_op.op": _one_of(*_OPERATORS),
    "lhs_data left value": lambda w: w.floats("u", 2),
    "rhs_data logits bias edge_weight": lambda w: w.floats("e", 2),
    "edge_softmax.eids": lambda w: w.ids("e", 99),
    "lhs_target": lambda w: "u",
    "rhs_target": lambda w: "e",
    "right": lambda w: w.floats("u", 1),
    "left_index right_index": lambda w: w.ids("u", 99),
    "norm_by": _one_of("src", "dst"),
    "seglen": lambda w: torch.tensor([0, w.counts["u"], 0]),
    "q": lambda w: w.floats("v", 2, 1),
    "attention.k attention.v": lambda w: w.floats("u", 2, 1),
    "attn": lambda w: w.floats(2, 1),
    "scale negative_slope dropout p": lambda w: 0.5,
    "a x": lambda w: w.floats(5, 3),
    "b": lambda w: w.floats(2, 3, w.choice([2, 40])),
    "seglen_a segs": lambda w: torch.tensor([2, 3]),
    "idx_b": lambda w: torch.tensor([1, 0, 1, 1, 0]),
    "matrices": _matrices,
    "r radius_graph.p": _one_of(1, 2.0),
    "algorithm": _one_of("bruteforce-blas", "kd-tree"),
    "dist": _one_of("euclidean", "cosine"),
    "compute_mode": lambda w: "use_mm_for_euclid_dist",
    "A B": lambda w: w.g,
    "weight_name": lambda w: "w",
    "adj_product_graph.etype": lambda w: "r",
    "root labeling.src": lambda w: 0,
    "labeling.dst extra_cached_hops avg_degree": _one_of(1, 2),
    "y tag node_part balance_ntypes": lambda w: torch.arange(w.counts["u"]) % 2,
    "x_node": lambda w: w.floats("u", 2),
    "y_node copy_v.x_node": lambda w: w.floats("v", 2),
    "tag_type": lambda w: "node",
    "tag_offset_name feat_name eigval_name out_feat_name": _one_of("a", "h"),
    "in_feat_name": lambda w: "h",
    "alpha t eps ratio": _one_of(0.1, 0.5),
    "coefs": lambda w: [0.5, 0.3, 0.2],
    "diffuse_op": _one_of("raw", "rw", "gcn", "ppr"),
    "metapaths": lambda w: {"new": [w.etype]},
    "mode": _one_of("k-way", "recursive"),
    "objtype": lambda w: "cut",
    "typestr": _one_of("in", "out"),
    "mapping random_seed sample_etype_neighbors.prob": lambda w: None,
    "importance_sampling seed2_contribution": _one_of(0, 1),
    "etype_offset": lambda w: [0, 1, w.counts["e"]],
    "sample_etype_neighbors.fanout": lambda w: torch.tensor([1, 2]),
    "sample_neighbors_biased.g": _sorted_by_tag,
    "sample_neighbors_biased.bias": lambda w: w.floats(2),
    "sample_neighbors_biased.tag_offset_name": lambda w: "_TAG_OFFSET",
    "transforms": lambda w: [mp.AddReverse(), mp.ToSimple()],
    "rows": lambda w: w.floats(len(w.ids("u")), 2),
    "fields": lambda w: {"h": w.floats("u", 2), "new": w.floats("u")},
}
"""By parameter, or by ``function.parameter``, where the end of a function's name is enough."""

_MAKERS = {name: make for names, make in GOOD.items() for name in names.split()}


def get_field(g, ntype, name):
    return g.nodes[ntype].data[name], g.ndata[name], name in g.ndata, name in g.nodes[ntype].data


def set_field(g, ntype, name, value):
    g.srcnodes[ntype].data[name] = value


def set_by_type(g, name, ntype, value):
    g.ndata[name] = {ntype: value} if isinstance(ntype, str) and len(g.ntypes) > 1 else value


def set_fields(g, ntype, fields):
    g.nodes[ntype].data.update(fields)


def delete_field(g, name):
    del g.ndata[name]


def get_rows(g, u, ntype, edges):
    return g.nodes[u, ntype].data["h"], g.edges[edges].data["w"]


def set_rows(g, u, ntype, name, rows):
    g.nodes[u, ntype].data[name] = rows


def relation(g, etype):
    return g[etype]


def merged_relations(g):
    return g[:, :, :]


def properties(g):
    return repr(g), g.is_multigraph, g.is_unibipartite, g.srctypes, g.dsttypes, g.metagraph()


def pickled(g):
    return pickle.loads(pickle.dumps(g))


def deep_copy(g):
    return copy.deepcopy(g)


def _applied(transform):
    """A transform's class as a function of a graph and of its settings."""

    def call(g, **settings):
        return transform(**settings)(g)

    settings = inspect.signature(transform).parameters.values()
    graph = inspect.Parameter("g", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    call.__signature__ = inspect.Signature([graph, *settings])
    return call


def _public(owner):
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}


# Files and other libraries' graphs have tests of their own. The named ops are gspmm and gsddmm.
_ELSEWHERE = "load_graphs", "save_graphs", "from_dgl", "to_dgl", "empty_cache", "explain"
_ELSEWHERE += "from_pyg", "to_pyg", "apply_each", "fuse"
_VIEWS = get_field, set_field, set_by_type, set_fields, delete_field, get_rows, set_rows
_OTHERS = *_VIEWS, relation, merged_relations, properties, pickled, deep_copy
METHODS = {f"g.{n}": f for n, f in _public(mp.DGLGraph).items() if inspect.isfunction(f)}
METHODS |= {f"g.{function.__name__}": function for function in _OTHERS}
CALLS = {
    **METHODS,
    **{
        name: function
        for name in mp.__all__
        if inspect.isfunction(function := getattr(mp, name)) and name not in _ELSEWHERE
    },
    **{
        f"ops.{name}": function
        for name, function in _public(ops).items()
        if inspect.isfunction(function) and not inspect.getfile(function).endswith("_named.py")
    },
    **{
        transform.__name__: _applied(transform)
        for transform in mp.transforms.__dict__.values()
        if inspect.isclass(transform) and transform is not mp.BaseTransform
    },
}


def good_arguments(name, w):
    """Good arguments, and those of their names that a test may spoil.

    It may not spoil a method's own graph, nor a flag, which goes by its truth as in any Python.
    """
    arguments, open_to_junk = {}, []
    for place, (key, parameter) in enumerate(inspect.signature(CALLS[name]).parameters.items()):
        optional = parameter.default is not parameter.empty and key not in ("etype", "ntype")
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.annotation in (bool, bool | None, "bool", "bool | None"):
            arguments[key] = w.choice([False, True])
            continue
        if place or name not in METHODS:
            open_to_junk.append(key)
        if not optional or key.endswith("_func") or w.random.random() < 0.6:
            arguments[key] = _maker(name, key)(w)
    return arguments, open_to_junk


def _maker(name, key):
    for label, make in _MAKERS.items():
        owner, _, parameter = label.rpartition(".")
        if owner and parameter == key and name.endswith(owner):
            return make
    return _MAKERS[key]


def mapped(change, value):
    """``value``, with ``change`` applied to each dense tensor in it."""
    if isinstance(value, torch.Tensor):
        return change(value) if value.layout == torch.strided else value
    if isinstance(value, Mapping):
        return {key: mapped(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    return value


def with_item(value, item):
    """A container with ``item`` in place of its last one, or else ``item`` itself."""
    if isinstance(value, Mapping) and value:
        return {**value, list(value)[-1]: item}
    if type(value) in (list, tuple) and value:
        return type(value)([*value[:-1], item])
    return item
