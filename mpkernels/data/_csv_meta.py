"""`meta.yaml`, which lists the files of a `CSVDataset`."""

import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mpkernels._errors import DGLError, shown
from mpkernels.data._files import optional
from mpkernels.data._text import open_text

# Each entry's keys, with their defaults. `...` marks a key that is required.
_GRAPHS: dict[str, Any] = {"file_name": ..., "graph_id_field": "graph_id"}
_NODES = _GRAPHS | {"ntype": "_V", "node_id_field": "node_id"}
_EDGES = _GRAPHS | {"etype": ["_V", "_E", "_V"], "src_id_field": "src_id", "dst_id_field": "dst_id"}
_TOP = {"dataset_name": ..., "node_data": ..., "edge_data": ..., "graph_data": None}
_TOP_OPTIONS = {"version": "1.0.0", "separator": ",", "decimal": None, "encoding": None}
_NESTED = ("node_data", "edge_data", "graph_data", "etype")


def read_meta(path: Path) -> SimpleNamespace:
    yaml = optional("yaml", "CSVDataset")
    try:
        return _checked(yaml.load(open_text(path), _loader(yaml)))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise DGLError(f"Cannot read {path}: {error}") from error


def _loader(yaml: Any) -> Any:
    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> Any:
            node = super().compose_mapping_node(anchor)
            keys = [key.value for key, _ in node.value]
            if twice := [key for key in keys if keys.count(key) > 1]:  # YAML would keep the last.
                raise ValueError(f"{twice[0]} is given twice. Start each entry of a list with '- '")
            return node

    # All values are names, so `on`, `no` and `010` stay as they are written.
    for tag in "bool", "int", "float", "timestamp":
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", Loader.construct_scalar)
    return Loader


def _checked(content: Any) -> SimpleNamespace:
    meta = _entry(content, _TOP | _TOP_OPTIONS, "it")
    meta.node_data = _entries(meta.node_data, _NODES, "node_data")
    meta.edge_data = _entries(meta.edge_data, _EDGES, "edge_data")
    if meta.graph_data is not None:
        meta.graph_data = _entry(meta.graph_data, _GRAPHS, "graph_data")
    meta.separator = meta.separator.replace(r"\t", "\t")
    if meta.version != "1.0.0":
        raise ValueError(f"its version must be 1.0.0, not {meta.version}")
    if len(meta.separator) != 1 or meta.separator in '"\r\n':
        raise ValueError(f"separator must be one character, not {meta.separator!r}")
    if meta.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {meta.decimal!r}")
    ntypes = [nodes.ntype for nodes in meta.node_data]
    for edges in meta.edge_data:
        if not isinstance(edges.etype, list) or len(edges.etype) != 3:
            raise ValueError(f"etype must be [source, name, destination], not {shown(edges.etype)}")
        edges.etype = list(map(str, edges.etype))
        if edges.src_id_field == edges.dst_id_field:
            raise ValueError(f"src_id_field and dst_id_field are both {edges.src_id_field!r}")
        if not set(edges.etype[::2]) <= set(ntypes):
            raise ValueError(f"the etype {edges.etype} must start and end in one of {ntypes}")
    for types in (ntypes, [edges.etype for edges in meta.edge_data]):
        if twice := [name for name in types if types.count(name) > 1]:
            raise ValueError(f"each type has one file, but {twice[0]!r} has several")
    return meta


def _entries(content: Any, defaults: dict[str, Any], what: str) -> list[SimpleNamespace]:
    if not (isinstance(content, list) and content):
        raise ValueError(f"{what} must be a list of entries such as '- file_name: a.csv'")
    return [_entry(entry, defaults, f"each entry of {what}") for entry in content]


def _entry(content: Any, defaults: dict[str, Any], what: str) -> SimpleNamespace:
    if not isinstance(content, dict):
        raise ValueError(f"{what} must hold keys and values, but is {shown(content)}")
    for key in content.keys() - defaults.keys():
        warnings.warn(f"meta.yaml's key {key!r} is none of {list(defaults)}", stacklevel=2)
    given = {key: content[key] for key in defaults if content.get(key) is not None}
    values = defaults | {key: v if key in _NESTED else str(v) for key, v in given.items()}
    if lacking := [key for key, value in values.items() if value is ...]:
        raise ValueError(f"{what} needs {lacking[0]}")
    return SimpleNamespace(**values)
