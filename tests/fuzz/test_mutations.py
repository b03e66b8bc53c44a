"""Sequences of mutations, good and bad, beside a model in plain Python."""

import pickle
from collections import Counter
from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import mpkernels as mp
import mpkernels.function as fn
from tests.fuzz.strategies import check_sound, fuzzed

ENDS = {"r": ("a", "a"), "s": ("a", "b")}

ntypes, etypes = st.sampled_from("ab"), st.sampled_from("rs")
types, fields = ntypes | etypes, st.sampled_from("xy")
ids = st.lists(st.sampled_from([0, 1, 2, 3, 0, 1, 2, 4, 7, -1]), max_size=3)
flaws = st.sampled_from([None] * 6 + ["rows", "type"])


class Model:
    """For each type, a list of rows. A row is a dict of its fields, its member and its ends."""

    def __init__(self):
        self.rows = {name: [] for name in "abrs"}
        self.fields = {name: set() for name in "abrs"}
        self.members = 1

    def column(self, name, key):
        return [row.get(key, 0) for row in self.rows[name]]

    def has(self, name, ids):
        return all(0 <= i < len(self.rows[name]) for i in ids)

    def write(self, name, field, values):
        self.fields[name].add(field)
        for i, value in values:
            self.rows[name][i][field] = value

    def grow(self, name, rows):
        self.rows[name] += rows
        self.fields[name] |= {key for row in rows for key in row if key in "xy"}
        self.members = 1
        for row in (row for rows in self.rows.values() for row in rows):
            row["member"] = 0

    def drop(self, name, ids):
        self.rows[name] = [row for i, row in enumerate(self.rows[name]) if i not in ids]

    def drop_nodes(self, ntype, ids):
        self.drop(ntype, ids)
        for etype, types in ENDS.items():
            for end in (end for end, name in zip("uv", types, strict=True) if name == ntype):
                self.rows[etype] = [row for row in self.rows[etype] if row[end] not in ids]
                for row in self.rows[etype]:
                    row[end] -= sum(i < row[end] for i in set(ids))
            self.rows[etype].sort(key=lambda row: row["u"])

    def double(self):
        copies = deepcopy(self.rows)
        for etype, types in ENDS.items():
            for row in copies[etype]:
                row["u"], row["v"] = (
                    row[e] + len(self.rows[t]) for e, t in zip("uv", types, strict=True)
                )
        for name, rows in copies.items():
            self.rows[name] += [row | {"member": row["member"] + self.members} for row in rows]
        self.members *= 2


def data_of(g, name):
    return (g.edges if name in ENDS else g.nodes)[name].data


def assert_matches(g, model):
    check_sound(g)
    for name, rows in model.rows.items():
        found = {field: x.tolist() for field, x in data_of(g, name).items()}
        assert found == {field: model.column(name, field) for field in model.fields[name]}
        sizes = (g.batch_num_edges if name in ENDS else g.batch_num_nodes)(name)
        counts = Counter(row["member"] for row in rows)
        assert sizes.tolist() == [counts[i] for i in range(model.members)]
    for etype in ENDS:
        ends = [model.column(etype, end) for end in "uv"]
        assert [ids.tolist() for ids in g.edges(etype=etype)] == ends


def refused_unless(good):
    return nullcontext() if good else pytest.raises(mp.DGLError)


class Mutations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.g = mp.heterograph({(u, name, v): ([], []) for name, (u, v) in ENDS.items()})
        self.model, self.earlier, self.next_value = Model(), [], 0
        self.add_edges("r", [0, 1, 2, 1], [1, 2, 0, 2], "x", None)
        self.add_edges("s", [2, 0], [1, 1], None, None)

    def values(self, count, flaw):
        """Numbers that no row has held yet, and their tensor."""
        values = [self.next_value + i + 1 for i in range(count)]
        self.next_value += count
        tensor = torch.tensor(values + [0] * (flaw == "rows"), dtype=torch.int64)
        return values, tensor.float() if flaw == "type" else tensor

    def new_rows(self, name, count, field, flaw):
        """The rows to add, their ``data``, and whether that is good."""
        if field is None:
            return [{} for _ in range(count)], None, True
        flaw = None if flaw == "type" and not (count and field in self.model.fields[name]) else flaw
        values, tensor = self.values(count, flaw)
        return [{field: value} for value in values], {field: tensor}, flaw is None

    @rule(ntype=ntypes, count=st.integers(-1, 3), field=st.none() | fields, flaw=flaws)
    def add_nodes(self, ntype, count, field, flaw):
        rows, data, good = self.new_rows(ntype, max(count, 0), field, flaw)
        with refused_unless(good and count >= 0):
            self.g.add_nodes(count, data, ntype)
            if rows:
                self.model.grow(ntype, rows)

    @rule(etype=etypes, u=ids, v=ids, field=st.none() | fields, flaw=flaws)
    def add_edges(self, etype, u, v, field, flaw):
        src, dst = u * len(v) if len(u) == 1 else u, v * len(u) if len(v) == 1 else v
        rows, data, good = self.new_rows(etype, len(src), field, flaw)
        with refused_unless(good and len(src) == len(dst) and -1 not in u + v):
            self.g.add_edges(u, v, data, etype)
            if rows:
                for ntype, nodes in zip(ENDS[etype], (src, dst), strict=True):
                    count = max(nodes) + 1 - len(self.model.rows[ntype])
                    self.model.grow(ntype, [{} for _ in range(count)])
                edges = zip(rows, src, dst, strict=True)
                self.model.grow(etype, [row | {"u": u, "v": v} for row, u, v in edges])

    @rule(name=types, ids=ids)
    def remove(self, name, ids):
        with refused_unless(self.model.has(name, ids)):
            (self.g.remove_edges if name in ENDS else self.g.remove_nodes)(ids, name)
            if ids:
                (self.model.drop if name in ENDS else self.model.drop_nodes)(name, ids)

    @rule(name=types, field=fields, flaw=st.sampled_from([None, None, "rows"]))
    def set_field(self, name, field, flaw):
        values, tensor = self.values(len(self.model.rows[name]), flaw)
        with refused_unless(flaw is None):
            data_of(self.g, name)[field] = tensor
            self.model.write(name, field, enumerate(values))

    @rule(ntype=ntypes, ids=ids.map(lambda ids: [*set(ids)]), field=fields, flaw=flaws)
    def set_rows(self, ntype, ids, field, flaw):
        rows, data, good = self.new_rows(ntype, len(ids), field, flaw)
        with refused_unless(good and self.model.has(ntype, ids)):
            self.g.nodes[ids, ntype].data.update(data)
            self.model.write(ntype, field, zip(ids, [row[field] for row in rows], strict=True))

    @rule(name=types, field=fields)
    def delete_field(self, name, field):
        with refused_unless(field in self.model.fields[name]):
            del data_of(self.g, name)[field]
            self.model.fields[name].remove(field)
            for row in self.model.rows[name]:
                row.pop(field, None)

    @rule(etype=etypes, field=fields, nodes=st.none() | ids)
    def pass_messages(self, etype, field, nodes):
        """Builds a CSR, which a later mutation must not keep."""
        model, (src, dst) = self.model, ENDS[etype]
        functions = fn.copy_u(field, "m"), fn.max("m", "y")
        good = (field in model.fields[src] or nodes == []) and model.has(dst, nodes or [])
        with refused_unless(good):
            if nodes is None:
                self.g.update_all(*functions, etype=etype)
            else:
                self.g.pull(nodes, *functions, etype=etype)
            sent, edges = model.column(src, field), model.rows[etype]
            received = [
                (v, max((sent[edge["u"]] for edge in edges if edge["v"] == v), default=0))
                for v in (range(len(model.rows[dst])) if nodes is None else nodes)
            ]
            if nodes != []:
                model.write(dst, "y", received)

    @rule(etype=etypes, u=st.integers(0, 3), v=st.integers(0, 3))
    def query(self, etype, u, v):
        pairs = [(edge["u"], edge["v"]) for edge in self.model.rows[etype]]
        with refused_unless(self.model.has("a", [u])):
            assert self.g.successors(u, etype).tolist() == [b for a, b in pairs if a == u]
        with refused_unless((u, v) in pairs):
            assert self.g.edge_ids(u, v, etype=etype) == pairs.index((u, v))

    @precondition(lambda self: self.model.members < 4)
    @rule()
    def batch_with_itself(self):
        self.g = mp.batch([self.g, self.g])
        self.model.double()

    @rule()
    def unbatch_and_batch(self):
        self.g = mp.batch(mp.unbatch(self.g))

    @rule()
    def pickle(self):
        self.g = pickle.loads(pickle.dumps(self.g))

    @rule()
    def keep_a_clone(self):
        self.earlier.append((self.g.clone(), deepcopy(self.model)))

    @rule(name=types, ids=ids)
    def mutate_in_a_scope(self, name, ids):
        before = deepcopy(self.model)
        with self.g.local_scope():
            self.set_field(name, "x", None)
            self.remove(name, ids)
            self.add_nodes("a", 1, "y", None)
            self.matches_the_model()
        self.model = before

    @invariant()
    def matches_the_model(self):
        assert_matches(self.g, self.model)

    def teardown(self):
        for g, model in self.earlier:
            assert_matches(g, model)


TestMutations = Mutations.TestCase
TestMutations.settings = fuzzed(40, stateful_step_count=30)
