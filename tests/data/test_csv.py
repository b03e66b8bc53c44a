import gzip
import re
import sys

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels.data import CSVDataset, DefaultDataParser
from tests.data.plain import assert_same_items

pytest.importorskip("yaml")

META = (
    "dataset_name: mine\nnode_data:\n- file_name: nodes.csv\nedge_data:\n- file_name: edges.csv\n"
)
NODES = 'node_id,label,feat,train\nZoë,1,"0.5, 2",True\nAl,0,"[1, -3]",False\nBo,2,"4, 1e3",True\n'
EDGES = "src_id,dst_id,weight\nZoë,Al,0.25\nBo,Zoë,1\nZoë,Al,-2.5\n"
MANY = {
    "meta": META + "graph_data:\n  file_name: graphs.csv\n",
    "nodes": "graph_id,node_id,x\nb,10,1\na,2,2\nb,9,3\na,10,4\n",
    "edges": "graph_id,src_id,dst_id,w\nb,10,9,.5\na,10,2,1.5\nb,9,9,2.5\n",
    "graphs": "graph_id,y\nb,1\na,0\n",
}
HETEROGENEOUS = {
    "meta": """dataset_name: shop
separator: "|"
node_data:
- {file_name: users.csv, ntype: user, node_id_field: name}
- {file_name: nodes.csv, ntype: item}
edge_data:
- {file_name: buys.csv, etype: [user, buys, item], src_id_field: who, dst_id_field: what}
- {file_name: edges.csv, etype: [item, like, item]}
""",
    "users": "name|age\nZoë|30\nAl|40\n",
    "nodes": "node_id|grid\n7|[[1, 2], [3, 4]]\n5|[[5, 6], [7, 8]]\n",
    "buys": "who|what\nZoë|5\nAl|7\n",
    "edges": "src_id|dst_id\n5|7\n7|7\n",
}


@pytest.fixture
def write(tmp_path):
    def write(**files):
        for name, content in ({"meta": META, "nodes": NODES, "edges": EDGES} | files).items():
            path = tmp_path / (f"{name}.yaml" if name == "meta" else f"{name}.csv")
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path)

    return write


def test_nodes_are_numbered_in_the_order_of_their_ids(write):
    dataset = CSVDataset(write())
    (g,) = dataset
    assert dataset.node_ids() == ["Al", "Bo", "Zoë"]
    assert torch.stack(g.edges(), 1).tolist() == [[2, 0], [1, 2], [2, 0]]
    assert g.ndata["feat"].tolist() == [[1, -3], [4, 1000], [0.5, 2]]
    assert g.ndata["train"].tolist() == [False, True, True]


@pytest.mark.parametrize(
    "files",
    [{}, MANY, MANY | {"graphs": 'graph_id,y,z\nb,1,"1.5, 2"\na,0,"3, 4"\n'}, HETEROGENEOUS],
    ids=["one", "many", "several labels", "heterogeneous"],
)
def test_agrees_with_dgl_and_with_its_own_cache(files, write, dgl):
    ours, theirs = CSVDataset(write(**files)), dgl.data.CSVDataset(write(**files))
    assert len(ours) == len(theirs) and ours.has_cache()
    assert_same_items(ours, theirs)
    assert_same_items(again := CSVDataset(write(**files)), ours)
    ntype = ours.graphs[0].ntypes[0]
    assert (again.graph_ids, again.node_ids(0, ntype)) == (ours.graph_ids, ours.node_ids(0, ntype))


def test_parsers_get_dgls_data_frames(write, dgl):
    def parse(frame):
        return {"twice": 2 * frame.iloc[:, 0].to_numpy()}

    options = {"ndata_parser": parse, "edata_parser": {("_V", "_E", "_V"): parse}}
    CSVDataset(folder := write(**MANY))
    ours, theirs = (lib.data.CSVDataset(folder, **options, gdata_parser=parse) for lib in (mp, dgl))
    assert_same_items(ours, theirs)
    assert_same_items(CSVDataset(write(), ndata_parser=DefaultDataParser()), CSVDataset(write()))


def test_the_cache_yields_to_an_edit_and_outlasts_the_files(write, tmp_path):
    CSVDataset(write())
    assert CSVDataset(write(edges=EDGES.replace(",1\n", ",7\n")))[0].edata["weight"][1] == 7
    (tmp_path / "edges.csv").unlink()
    assert CSVDataset(tmp_path)[0].edata["weight"][1] == 7
    with pytest.raises(DGLError, match=r"Cannot read .*edges\.csv: .*No such file"):
        CSVDataset(tmp_path, force_reload=True)


def separated(text, mark):
    return re.sub(r",(?! )", mark, text)


def with_row_names(text, mark, names=('"x"', '"7"', '"y"'), quote='"'):
    """As R's ``write.table`` saves it: the header has no cell above the names."""
    header, *rows = separated(text, mark).splitlines()
    header = re.sub(r"\w+", rf"{quote}\g<0>{quote}", header)
    return "\n".join([header, *(f"{a}{mark}{b}" for a, b in zip(names, rows, strict=True)), ""])


SAVED = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16 and tabs": lambda text: separated(text, "\t").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "semicolons": lambda text: "sep=;\n" + separated(text, ";"),
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d+\n)", ",", separated(text, ";")),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n,,\n"),
    "a title": lambda text: "Exported today\n\n" + text,
    "spaces": lambda text: separated(text, ", ").replace("\n", " \n"),
    "quotes": lambda text: re.sub(r"Zoë|\w+_id", r'"\g<0>"', text),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "an index": lambda text: "," + text.rstrip().replace("\n", "\n0,"),
    "headings": lambda text: text.replace("_id", " ID").replace("True", "TRUE"),
    "decomposed accents": lambda text: text.replace("ë", "e\u0308", 1),
    "joined": lambda text: text + text.partition("\n")[0],
    "joined with a BOM": lambda text: text + "\ufeff" + text.partition("\n")[0],
    "DOS's end": lambda text: text + "\x1a",
    "spaces after quotes": lambda text: re.sub(r"Zoë(?=,)", '"Zoë" ', text),
    "a database shell": lambda text: text.replace("\n", "\n-----,-\n", 1) + "(3 rows)\n",
    "PostgreSQL": lambda text: (
        re.sub(r"rue|alse", "", text.replace("[1, -3]", "{1,-3}"))
        .replace(",T", ",t")
        .replace(",F", ",f")
    ),
    "R's row names": lambda text: with_row_names(text, ","),
    "R's row names and spaces": lambda text: with_row_names(text, " "),
    "R's lists": lambda text: text.replace("[1, -3]", "c(1, -3)"),
    "torch's lists": lambda text: text.replace("[1, -3]", "tensor([1, -3], dtype=torch.int32)"),
    "NumPy's scalars": lambda text: text.replace("[1, -3]", "[np.int64(1), np.float32(-3.0)]"),
    "NumPy's lists": lambda text: text.replace('"[1, -3]"', "[ 1. -3.]"),
}


@pytest.mark.parametrize("change", SAVED.values(), ids=SAVED)
def test_files_as_they_are_saved(change, write):
    expected = CSVDataset(write())
    assert_same_items(CSVDataset(write(nodes=change(NODES), edges=change(EDGES))), expected)


def test_row_names_without_quotes_are_skipped_if_they_count_the_rows(write):
    expected = CSVDataset(write())
    with pytest.warns(UserWarning, match=r"edges\.csv: .* the first is taken as its name"):
        dataset = CSVDataset(write(edges=with_row_names(EDGES, "\t", "123", quote="")))
    assert_same_items(dataset, expected)


def test_gzip_and_a_named_encoding(write, tmp_path):
    (tmp_path / "n.gz").write_bytes(gzip.compress(NODES.encode("cp1252")))
    meta = META.replace("nodes.csv", "n.gz") + "encoding: cp1252\n"
    assert CSVDataset(write(meta=meta, edges=EDGES.encode("cp1252"))).node_ids()[2] == "Zoë"


@pytest.mark.parametrize(
    ("ids", "edge", "order", "ends"),
    [
        ("NA null nan None", "NA,nan", "NA None nan null", [0, 2]),
        ("7 007 10", "007,7", "007 7 10", [0, 1]),
        ("010 009", "9,10.0", "009 010", [0, 1]),
        (f"{2**64 + 1} {2**64}", f"{2**64 + 1},{2**64}", f"{2**64} {2**64 + 1}", [1, 0]),
        ("1 a True", "True,1", "1 True a", [1, 0]),
    ],
)
def test_ids_are_text(ids, edge, order, ends, write):
    nodes = "\n".join(["node_id", *ids.split()])
    dataset = CSVDataset(write(nodes=nodes, edges=f"src_id,dst_id\n{edge}"))
    assert (dataset.node_ids(), torch.cat(dataset[0].edges()).tolist()) == (order.split(), ends)


def test_a_matrix_as_numpy_prints_it(write):
    g = CSVDataset(write(edges='src_id,dst_id,w\nAl,Bo,"[[ 1. -2.]\n [ 3.  4.]]"'))[0]
    assert g.edata["w"].tolist() == [[[1, -2], [3, 4]]]


def test_names_in_meta_stay_as_they_are_written(write):
    meta = META.replace("nodes.csv", "nodes.csv\n  ntype: 010") + "  etype: [010, on, 010]"
    assert CSVDataset(write(meta=meta))[0].canonical_etypes == [("010", "on", "010")]


@pytest.mark.parametrize("cells", [("f", "m"), ("2020_01", "2020_02")])
def test_letters_and_codes_are_text(cells, write):
    with pytest.warns(UserWarning, match="hold text"):
        g = CSVDataset(write(edges="src_id,dst_id,w\nAl,Bo,{}\nAl,Bo,{}".format(*cells)))[0]
    assert not g.edata


@pytest.mark.parametrize("cell", ["", r"\N"])
def test_a_missing_number_is_nan_with_a_warning(cell, write):
    with pytest.warns(UserWarning, match=r"edges\.csv, line 3: column 'weight' lacks a value"):
        g = CSVDataset(write(edges=EDGES.replace(",1\n", f",{cell}\n")))[0]
    assert g.edata["weight"].isnan().tolist() == [False, True, False]


def test_a_column_of_text_is_left_out_with_a_warning(write):
    with pytest.warns(UserWarning, match=r"edges\.csv: the columns \['note'\] hold text"):
        g = CSVDataset(write(edges='src_id,dst_id,note,w\nAl,Bo,,1\nBo,Al,"a,\nb",2'))[0]
    assert list(g.edata) == ["w"]


@pytest.mark.parametrize(("mark", "expected"), [(",", [1.5]), (".", [[1, 5]])])
def test_meta_settles_what_a_comma_is(mark, expected, write):
    folder = write(meta=f"{META}decimal: '{mark}'", edges='src_id,dst_id,w\nAl,Bo,"1,5"')
    assert CSVDataset(folder)[0].edata["w"].tolist() == expected


def test_graphs_without_edges_or_nodes_or_a_file_can_be_batched(write):
    files = MANY | {"edges": "graph_id,src_id,dst_id,w\nb,10,9,1\n"}
    dataset = CSVDataset(write(**files | {"graphs": MANY["graphs"] + "c,1\n"}))
    assert mp.batch(dataset.graphs).batch_num_nodes().tolist() == [2, 2, 0]
    assert [g.num_edges() for g, _ in dataset[torch.tensor([1, 0])]] == [0, 1]
    assert CSVDataset(write(**files | {"meta": META})).graph_ids == ["a", "b"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": EDGES + "\nAl,Cy,1\n"}, r"edges.csv, line 6: the id 'Cy' is not in nodes\.csv"),
        ({"nodes": "node_id\n7\n07\n", "edges": "src_id,dst_id\n7,7.0"}, "line 2: the id '7.0'"),
        ({"nodes": NODES + "Al,1,[0 0],True"}, "nodes.csv, line 5: the id 'Al' is on line 3 too"),
        ({"edges": EDGES + ",Al,1"}, "line 5: src_id is empty"),
        ({"edges": EDGES + "Al,Bo"}, "line 5: it has 2 values, but the header has 3"),
        ({"edges": EDGES + "Al,Bo,1,5"}, "line 5: it has 4 values.*Quote"),
        ({"edges": 'src_id,dst_id,w\n"Al",Bo,1,5\n"Bo",Al,2,5'}, "line 2: it has 4 values.*Quote"),
        ({"edges": "src_id,dst_id\n1,Al,Bo"}, "line 2: it has 3 values"),
        ({"edges": with_row_names(EDGES, ",", ['"1"'] * 3)}, "line 2: it has 4 values"),
        ({"edges": "src_id,dst_id,w,\nAl,Bo,1,5"}, "line 2: it has a value beyond the last"),
        ({"edges": EDGES + 'Al,"Bo,1\nAl,Bo,1\n'}, "line 5: a quote is misplaced or left open"),
        ({"edges": EDGES + "Al,Bo,heavy"}, "line 5, column 'weight': 'heavy' is not a number"),
        ({"edges": EDGES + 'Al,Bo,"1,234"'}, "line 5, .*may be one number or a list"),
        ({"edges": "src_id;dst_id;w\nAl;Bo;1,5\nAl;Bo;1.000"}, "line 3, .*has a point"),
        ({"nodes": NODES + "Cy,1,3,True"}, "line 5, column 'feat': it has 1 values, but the first"),
        ({"nodes": NODES + "Cy,1,[3 x],True"}, "line 5, column 'feat': 'x' is not a number"),
        ({"nodes": NODES + "Cy,1,[3 4],"}, "line 5, column 'train': '' is neither true nor false"),
        ({"edges": "from,to\n"}, "names src_id and dst_id, but line 1 is 'from,to'"),
        ({"edges": EDGES + "Al,Bo,(2.5)"}, r"line 5, .*'\(2\.5\)' is not a number"),
        ({"edges": "src_id;dst_id;n\nAl;Bo;5\nAl;Bo;1.200"}, "line 3, .*'1.200' is in doubt"),
        ({"nodes": "node_id,x\n1,2\nTotal,2"}, "line 3: this looks like a row of totals"),
        ({"nodes": "node_id\n1\n# The end"}, "line 3: .* or a comment"),
        (MANY | {"graphs": MANY["graphs"] + "Total,1"}, "graphs.csv, line 4: .* totals"),
        ({"nodes": NODES.encode("cp1252")}, "'Zoë' is not in .* encodings differ"),
        ({"meta": META + "  file_name: more.csv"}, "file_name is given twice"),
        ({"meta": META + "  dst_id_field: src_id"}, "are both 'src_id'"),
        ({"edges": ""}, "the file is empty"),
        ({"edges": "Al,Bo,1\n" + EDGES}, "line 1: a row stands above the header"),
        ({"edges": "src_id,dst_id,w,w\n"}, "line 1: two columns are called 'w'"),
        (MANY | {"edges": "src_id,dst_id\n"}, "several graphs, so it needs the column graph_id"),
        (MANY | {"edges": "graph_id,src_id,dst_id\na,9,2"}, "'9' is not in nodes.csv for this"),
        (MANY | {"graphs": "graph_id\na\n"}, r"line 2: the id 'b' is not in graphs\.csv"),
        (MANY | {"graphs": "graph_id\na\nb\na\n"}, "line 4: the id 'a' is on line 2 too"),
        ({"meta": "dataset_name: a\n"}, r"meta\.yaml: it needs node_data"),
        ({"meta": META + "\tversion: 2"}, r"(?s)meta\.yaml: .*line 6"),
        ({"meta": META + "version: 2"}, r"version must be 1\.0\.0"),
        ({"meta": META + "  etype: [a, b, _V]"}, r"must start and end in one of \['_V'\]"),
        ({"meta": META + "- file_name: more.csv"}, "each type has one file"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(files, message, write, tmp_path):
    with pytest.raises(DGLError, match=message):
        CSVDataset(write(**files))
    assert not any(path.is_dir() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("parser", "message"),
    [
        (lambda frame: {"x": [1]}, r"'x' has shape \[1\], for 3 rows"),
        (lambda frame: {"x": frame["feat"]}, "'x' is no array of numbers"),
        ({"user": dict}, r"keys among \['_V'\]"),
    ],
)
def test_a_bad_parser_is_named(parser, message, write):
    pytest.importorskip("pandas")
    with pytest.raises(DGLError, match=message):
        CSVDataset(write(), ndata_parser=parser)


def test_pandas_is_needed_only_for_parsers(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert CSVDataset(write())[0].num_edges() == 3
    with pytest.raises(DGLError, match=r"needs pandas: pip install 'mpkernels\[data\]'"):
        CSVDataset(write(), ndata_parser=dict)
