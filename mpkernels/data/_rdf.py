"""The RDF graphs for entity classification of Ristoski, de Vries and Paulheim 2016."""

import itertools
import re
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mpkernels._conversion.construct import graph
from mpkernels._conversion.merging import to_heterogeneous
from mpkernels._files.atomic import Filename
from mpkernels._graphs.storage import ETYPE, NID, NTYPE
from mpkernels.data._arrays import integers
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url, optional, within
from mpkernels.data._splits import masks_of
from mpkernels.data._text import cells_of, each_line

_RENAMED = {"type": "rdftype", "rev-type": "rev-rdftype"}  # A torch module has a method `type`.


class Entity:
    """A node of an RDF graph: its name, and its type as `cls`."""

    def __init__(self, e_id: Any, cls: Any) -> None:
        self.id, self.cls = e_id, cls

    def __str__(self) -> str:
        return f"{self.cls}/{self.id}"


class Relation:
    """An edge of an RDF graph: its type, as `cls`."""

    def __init__(self, cls: str) -> None:
        self.cls = cls

    def __str__(self) -> str:
        return self.cls


class RDFGraphDataset(SingleGraphDataset):
    """A heterogeneous graph from the `.nt` and `.n3` files in a zip file. It needs rdflib.

    The nodes of type `predict_category` have `train_mask`, `test_mask`, and `label`, which is -1
    where it is unknown. These come from `trainingSet.tsv` and `testSet.tsv`. With `insert_reverse`
    each edge has one back, whose type starts with `rev-`. `print_every` has no effect, and the
    other arguments are those of `CoraGraphDataset`.

    A subclass defines `parse_entity` and `parse_relation`.
    """

    _cached = True

    def __init__(
        self,
        name: str,
        url: str | None,
        predict_category: str,
        print_every: int = 10000,
        insert_reverse: bool = True,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self.predict_category, self._insert_reverse = predict_category, insert_reverse
        super().__init__(name, url, raw_dir, force_reload, verbose, transform, (insert_reverse,))

    def parse_entity(self, term: Any) -> Entity | None:
        """The node for a subject or an object, or None to leave its triples out."""
        raise NotImplementedError(f"{type(self).__name__} must define parse_entity")

    def parse_relation(self, term: Any) -> Relation | None:
        """The edge for a predicate, or None to leave its triples out."""
        raise NotImplementedError(f"{type(self).__name__} must define parse_relation")

    def process_tuple(self, raw_tuple: Any, sbj: Any, rel: Any, obj: Any) -> Any:
        """None to leave a parsed triple out. It may change the types of its parts."""
        return (sbj, rel, obj) if sbj and rel and obj else None

    def process_idx_file_line(self, line: str) -> tuple[str, str]:
        """The entity and the label on a line of a `.tsv` file."""
        entity, _, label = cells_of(line, 3)
        return entity, label

    def _read(self, path: Path) -> None:
        nodes, ntypes, etypes = _numbering(), _numbering(), _numbering()
        edges, node_types = [], {}
        for raw in _triples(path):
            sbj: Any = self.parse_entity(raw[0])
            rel: Any = self.parse_relation(raw[1])
            obj: Any = self.parse_entity(raw[2])
            if self.process_tuple(raw, sbj, rel, obj) is not None:
                for end in (sbj, obj):
                    node_types[nodes[str(end)]] = ntypes[end.cls]
                edges.append((nodes[str(sbj)], nodes[str(obj)], etypes[rel.cls]))
        if not edges:
            raise ValueError("no .nt or .n3 file holds a triple of this set")
        table, names = np.array(edges), list(etypes)
        if self._insert_reverse:
            table = np.concatenate([table, table[:, [1, 0, 2]] + [0, 0, len(names)]])
            names += [f"rev-{name}" for name in names]
        src, dst, edge_types = integers(table.T)
        g = graph((src, dst))
        g.ndata[NTYPE], g.edata[ETYPE] = integers(list(node_types.values())), edge_types
        self._graph = to_heterogeneous(g, list(ntypes), [_RENAMED.get(n, n) for n in names])
        self._read_labels(path, list(nodes))

    def _read_labels(self, path: Path, names: list[str]) -> None:
        fields = self._graph.nodes[self.predict_category].data
        ids = {names[node]: i for i, node in enumerate(fields[NID].tolist())}
        labels, classes = np.full(len(ids), -1), _numbering()
        parts: dict[str, list[int]] = {"trainingSet.tsv": [], "testSet.tsv": []}
        for file, part in parts.items():
            with each_line(path / file) as lines:
                if "://" in next(lines):
                    raise ValueError("expected a header")
                for entity, label in map(self.process_idx_file_line, lines):
                    if (node := ids.get(str(self.parse_entity(entity)))) is None:
                        warnings.warn(f"{entity} of {file} has no edges", stacklevel=2)
                    else:
                        part.append(node)
                        labels[node] = classes[label]
                if not part:
                    raise ValueError("it labels no entity of the graph")
        fields.update(masks_of(parts.values(), len(ids), ("train_mask", "test_mask")))
        fields["label"] = fields["labels"] = integers(labels)
        self.num_classes = len(classes)

    def load(self) -> None:
        super().load()
        self.num_classes = int(self._graph.nodes[self.predict_category].data["label"].max()) + 1


def _numbering() -> dict[str, int]:
    """Gives each key the next number when it is first looked up."""
    return defaultdict(itertools.count().__next__)


def _triples(folder: Path) -> list[Any]:
    rdflib, triples = optional("rdflib", "An RDF data set"), list[Any]()
    for path in folder.glob("*.n[t3]"):
        with within(path), path.open("rb") as file:
            triples += rdflib.Graph().parse(file, format=path.suffix[1:])
    return sorted(triples)


def _kind(term: Any) -> str:
    """rdflib's class, "URIRef", "Literal" or "BNode". A `.tsv` file gives a plain string."""
    return type(term).__name__


class _RDF(RDFGraphDataset):
    _category: str
    _prefix: str
    _leaks: tuple[str, ...]  # the predicates that give the label away
    _keeps: tuple[str, ...] = ()  # which of literals and blank nodes become nodes

    def __init__(
        self,
        print_every: int = 10000,
        insert_reverse: bool = True,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        options = print_every, insert_reverse, raw_dir, force_reload, verbose, transform
        super().__init__(self._set, dgl_url(f"rdf/{self._set}.zip"), self._category, *options)

    def parse_entity(self, term: Any) -> Entity | None:
        if _kind(term) in ("Literal", "BNode"):
            return Entity(str(term), f"_{_kind(term)}") if _kind(term) in self._keeps else None
        return self._entity(str(term)) if str(term).startswith(self._prefix) else None

    def parse_relation(self, term: Any) -> Relation | None:
        name = None if str(term) in self._leaks else self._etype(str(term))
        return None if name is None else Relation(name)

    def _entity(self, uri: str) -> Entity | None:
        raise NotImplementedError

    def _etype(self, uri: str) -> str | None:
        raise NotImplementedError


class AIFBDataset(_RDF):
    """A research institute. The people, `Personen`, are labelled by their group."""

    _set, _category, _keeps = "aifb-hetero", "Personen", ("Literal",)
    _prefix, _ontology = "http://www.aifb.uni-karlsruhe.de/", "http://swrc.ontoware.org/"
    _leaks = f"{_ontology}ontology#employs", f"{_ontology}ontology#affiliation"

    def _entity(self, uri: str) -> Entity:
        ntype, _, name = uri.split("/")[3:6]
        return Entity(name, ntype)

    def _etype(self, uri: str) -> str:
        return uri.split("/")[3 if uri.startswith(self._ontology) else -1]


class MUTAGDataset(_RDF):
    """Molecules, `d`, labelled by whether they are mutagenic. TU's MUTAG is another set."""

    _set, _category, _keeps = "mutag-hetero", "d", ("Literal",)
    _prefix = "http://dl-learner.org/carcinogenesis#"
    _leaks = (f"{_prefix}isMutagenic",)

    def _entity(self, uri: str) -> Entity:
        ntype = re.match(r"(d|bond)[0-9]", name := uri.removeprefix(self._prefix))
        return Entity(name, ntype and ntype[1])

    def _etype(self, uri: str) -> str:
        return uri.removeprefix(self._prefix).split("/")[-1]

    def process_tuple(self, raw_tuple: Any, sbj: Any, rel: Any, obj: Any) -> Any:
        if not (sbj and rel and obj):
            return None
        if not str(raw_tuple[1]).startswith(self._prefix):
            sbj.cls, obj.cls = sbj.cls or "SCHEMA", "SCHEMA"
        obj.cls = obj.cls or rel.cls
        return sbj, rel, obj


class BGSDataset(_RDF):
    """Britain's geology. The `Lexicon/NamedRockUnit`s are labelled by how they formed."""

    _set, _category, _prefix = "bgs-hetero", "Lexicon/NamedRockUnit", "http://data.bgs.ac.uk/"
    _leaks = (f"{_prefix}ref/Lexicon/hasLithogenesis",)

    def _entity(self, uri: str) -> Entity | None:
        *ntype, name = uri.split("/")
        if len(ntype) != 6 or uri.startswith(f"{self._prefix}ref/CurrentStatus"):
            return None
        return Entity(name, "/".join(ntype[4:]))

    def _etype(self, uri: str) -> str | None:
        if not uri.startswith(f"{self._prefix}ref"):
            return uri.replace(".", "_")
        return uri.split("/", 4)[4] if uri.count("/") >= 5 else None

    def process_idx_file_line(self, line: str) -> tuple[str, str]:
        _, entity, label = cells_of(line, 3)
        return entity, label


class AMDataset(_RDF):
    """The Amsterdam Museum. The artefacts, `proxy`, are labelled by their category."""

    _set, _category, _keeps = "am-hetero", "proxy", ("BNode",)
    _prefix = "http://purl.org/collections/nl/am/"
    _leaks = f"{_prefix}objectCategory", f"{_prefix}material"

    def _entity(self, uri: str) -> Entity:
        ntype, dash, name = (whole := uri.removeprefix(self._prefix)).partition("-")
        return Entity(name, ntype) if dash and "-" not in name else Entity(whole, "TYPE")

    def _etype(self, uri: str) -> str:
        is_own = uri.startswith(self._prefix)
        return uri.removeprefix(self._prefix) if is_own else uri.replace(".", "_")
