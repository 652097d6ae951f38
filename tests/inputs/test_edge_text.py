import bz2
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark.errors import InputError
from sslspark.inputs import staging, text
from sslspark.inputs.edge_columns import edge_columns
from sslspark.inputs.edge_text import read_edge_text
from sslspark.settings import EdgeSettings
from sslspark.store.local import LocalLocation

WEIGHTED = {
    "plain": "src,dst,weight\n1,2,0.5\n2,30,2",
    "Excel": "\ufeffSRC; Dst ;Weight\r\n1;2;0,5\r\n;;\r\n\r\n 2 ; 30 ;2;\r\n",
    "a title": 'Payments, March\n\nweight\tnote\tdst\tsrc\n.5\t"a ""b"""\t2\t1\n2\t\t"30"\t2\n',
    "Gephi": "Source,Target,Type,Id,Label,Weight\n1,2,Directed,0,,0.5\n2,30,Directed,1,,2.0\n",
    "KONECT": "% sym posweighted\n% 2 3 3\n1 2  .5\t1100000000\n2 30 2 1100000001 \n",
    "networkx": "1 2 {'weight': np.float64(0.5), 'by': \"a, b's\"}\n2 30 {'weight': 2}\n",
    "savetxt": "".join(f"{a:.18e} {b:.18e} {w:.18e}\n" for a, b, w in [(1, 2, 0.5), (2, 30, 2)]),
    "savetxt with a header": "# weights src dst\n0.5 1.0 2.0\n2 2.0 30.0\n",
    "Matrix Market": "%%MatrixMarket matrix coordinate real general\n%\n30 30 2\n1 2 .5\n2 30 2\n",
    "pandas": ",a,b,w\n0,1,2,0.5\n1,2,30,2\n",
    "two files joined": "u,v,weight\n1,2,0.5\nu,v,weight\n2,30,2\n",
    "bzip2": bz2.compress(b"1|2|0.5\n2|30|2"),
}
UNWEIGHTED = {
    "SNAP": '# Directed graph: "web\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t30\n',
    "OGB": gzip.compress(b"1,2\n2,30\n"),
    "networkx": "#python\n# GMT\n#\n1 2 {}\n2 30 {}\n",
    "R": '"from" "to"\n1 2\n2 3e+01\n',
    "other names above numbers": "cited citing\n1 2\n2 30\n",
    "two files joined": "id_1,id_2\n1,2\nid_1,id_2\n2,30\n",
}


@pytest.fixture
def read(tmp_path):
    def run(data, src_col=None, dst_col=None, weight_col=None):
        file = LocalLocation(tmp_path / "edges")
        file.write(data)
        batches, run.said = read_edge_text(file.files(), EdgeSettings(src_col, dst_col, weight_col))
        staged = staging.stage(batches, LocalLocation(tmp_path / "staged"), halves=True)
        edges = pa.concat_tables(pq.read_table(part.location.path) for part in staged)
        return [(edge["src"], edge["dst"], edge.get("weight", 1.0)) for edge in edges.to_pylist()]

    return run


@pytest.mark.parametrize("layout", WEIGHTED)
def test_published_layouts_with_weights(read, layout):
    assert read(WEIGHTED[layout]) == [(1, 2, 0.5), (2, 30, 2.0)]


@pytest.mark.parametrize("layout", UNWEIGHTED)
def test_published_layouts_without_weights(read, layout):
    assert read(UNWEIGHTED[layout]) == [(1, 2, 1.0), (2, 30, 1.0)]


@pytest.mark.parametrize(
    ("data", "ends"),
    [
        ("src,dst\n007,7\nNA,null", ["007 7", "NA null"]),
        ("ann bob\nbob cy", ["ann bob", "bob cy"]),
        ("# tags\n#cats #dogs\npets #cats", ["#cats #dogs", "pets #cats"]),
        ("u,v\nu,v\nv,w", ["u v", "v w"]),
        ("New York,Los Angeles\nSan Jose,Reno", ["New York Los Angeles", "San Jose Reno"]),
    ],
)
def test_no_line_is_dropped(read, data, ends):
    assert [f"{src} {dst}" for src, dst, _ in read(data)] == ends


def test_it_says_how_it_read(read):
    assert read("1 9 2 3\n", "1", "3", "4") == [(1, 2, 3.0)]
    assert read.said == "no header, ends from columns 1 and 3, weights from column 4"
    assert read("from,to,score\n1,2,5", weight_col="none") == [(1, 2, 1.0)]
    assert read.said == "header on line 1, ends from columns 'from' and 'to', every weight 1"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("src,dst,weight\n1,2,", "finite number"),
        ("src,dst,weight\n1,2,0,5", "3 cells a line"),
        ("1\t2\t1,500", "thousands"),
        ("1 2\n2 3\n3 4 5", "2 cells a line"),
        ("src,dst\n1,", "two ends"),
        ("src,dst\n", "has none"),
        ("a,b,c\n1,2,3", "src_col"),
        ("src,dst,distance\n1,2,3", "weight_col='distance'.*weight_col='none'"),
        ("1 2 {'score': 3}", "weight_col='score'"),
        ("1 2 1217567877\n2 3 1217573801", "holds times"),
        ("% bip unweighted\n1 1\n1 2", "two kinds of vertex"),
        ("src,dst\n1.23457E+15,2", "rounded"),
        ("src,dst\né,b".encode("cp1252"), "encoding='cp1252'"),
    ],
)
def test_refusals(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_limits(read):
    with pytest.raises(InputError, match="may unpack to"):
        read(gzip.compress(b"1 2\n" * 2**20) * 400)
    with pytest.raises(InputError, match="a line may have"):
        read("1 " * 2**22)


@pytest.mark.parametrize("last", ["5,6", 'x,"6"'])
def test_pieces_join_up_and_the_last_line_settles_the_type(read, monkeypatch, last):
    monkeypatch.setattr(text, "PIECE", 100)
    ends = np.random.default_rng(0).integers(-50, 10**6, (500, 2)).tolist()
    edges = read("".join(f"{a},{b}\n" for a, b in ends) + last)
    kind = int if last == "5,6" else str
    assert edges[:-1] == [(kind(a), kind(b), 1.0) for a, b in ends]


def test_columns_of_any_table(caplog):
    def columns(*names):
        return edge_columns(names, EdgeSettings(None, None), "it")

    assert columns("weights", "target_id", "source_id") == ("source_id", "target_id", "weights")
    assert columns("a", "b") == ("a", "b", None)
    assert not caplog.text
    assert columns("src", "dst", "calls") == ("src", "dst", None)
    assert "`weight_col` names one of 'calls'" in caplog.text
    with pytest.raises(InputError, match="src_col"):
        columns("id", "features")
