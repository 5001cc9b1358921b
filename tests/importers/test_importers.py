import os
import shutil

import pytest
import torch

import hinctl
from hinctl import InputError
from tests.support import QUICK, Compiled, write_tables

HGB = {
    "node.dat": "".join(f"{node}\tp{node}\t0\t{node + 0.5},{node % 2},0\n" for node in range(12))
    + "12\ta\t1\n13\tb\t1\n",
    "link.dat": "0\t12\t0\t1.0\n1\t13\t0\t2.0\n12\t0\t1\t1.0\n13\t1\t1\t2.0\n",
    "label.dat": "".join(f"{node}\t\t0\t{node // 2 % 2}\n" for node in range(9, -1, -1)),
    "label.dat.test": "10\t\t0\t1\n",
    "info.dat": '{"node.dat": {"node type": {"0": "paper", "1": "../author"}}}',
}
CITES, WRITES = [[0, 1, 2], [1, 2, 3]], [[0, 0, 1], [0, 1, 3]]
FIELDS = {
    "x": torch.arange(160.0).reshape(4, 40) + 2,
    "y": torch.tensor([0, 1, 1, -1]),
    "train_mask": torch.tensor([True, False, False, True]),
    "val_mask": torch.tensor([False, True, False, False]),
    "test_mask": torch.tensor([False, False, True, False]),
}


def imported(kind, source, folder):
    hinctl.import_graph(kind, source, output=folder)
    return Compiled(folder, (folder / "schema.yaml").read_text(), {})


@pytest.mark.parametrize("zipped", [False, True])
def test_hgb(tmp_path, zipped):
    write_tables(tmp_path / "in" / "Tiny", HGB)
    source = shutil.make_archive(tmp_path / "tiny", "zip", tmp_path / "in") if zipped else tmp_path / "in" / "Tiny"
    compiled = imported("hgb", source, tmp_path / "out")
    assert compiled.weights("paper_../author") == {("0", "0"): 1, ("1", "1"): 2}
    assert "../author->paper" not in compiled.result["edges"]
    assert compiled.weights("paper/numbers")["3", "feature_0"] == 3.5
    assert compiled.edges("paper_feature") == {(str(node), "1") for node in range(1, 12, 2)}
    assert [key for key, part in sorted(compiled.parts().items()) if part != "train"] == ["10", "8", "9"]
    with pytest.raises(InputError, match="not an empty folder"):
        hinctl.import_graph("hgb", source, output=tmp_path / "out")


def test_a_bad_hgb_line_is_named(tmp_path):
    write_tables(tmp_path / "in", {**HGB, "link.dat": HGB["link.dat"] + "0\t99\t0\t1\n"})
    with pytest.raises(InputError, match=r"link\.dat, line 5: node '99'"):
        hinctl.import_graph("hgb", tmp_path / "in", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_acm_has_the_published_counts(data, tmp_path):
    result = imported("hgb", data / "hgb" / "ACM.zip", tmp_path / "acm").result
    assert [result["nodes"][name] for name in ("paper", "author", "subject", "term")] == [3025, 5959, 56, 1902]
    assert [result["edges"][f"paper->{name}"] for name in ("author", "subject", "term")] == [9949, 3025, 255619]
    assert result["split"] == {"train": 726, "valid": 181, "test": 2118, "unseen": 0}


def test_lastfm_keeps_its_fixed_test_pairs(data, tmp_path):
    compiled = imported("hgb", data / "hgb" / "LastFM", tmp_path / "lastfm")
    assert compiled.manifest.target.negatives == "two_hop"
    assert compiled.query("SELECT count(*) FROM test_pairs WHERE label") == [(18567,)]
    assert compiled.query("SELECT count(*) FROM test_pairs WHERE NOT label") == [(17954,)]  # Distinct ones.
    assert compiled.query("SELECT * FROM test_pairs JOIN edges USING (relation, source, target)") == []


def check_papers(compiled):
    assert compiled.result["nodes"] == {"author": 3, "paper": 4, "paper.x": 40}
    assert compiled.edges("paper_cites_paper") == {("0", "1"), ("1", "2"), ("2", "3")}
    assert compiled.weights("author_writes_paper") == {("0", "0"): 1, ("0", "1"): 2, ("1", "3"): 3}
    assert compiled.parts() == {"0": "train", "1": "valid", "2": "test", "3": "train"}
    assert compiled.query("FROM labels ORDER BY id") == [(0, "0"), (1, "1")]
    assert hinctl.train(compiled.path, output=compiled.path.with_suffix(".model"), selection="vanilla", settings=QUICK)


def test_dgl(tmp_path):
    os.environ.setdefault("DGLBACKEND", "pytorch")
    dgl = pytest.importorskip("dgl")
    edges = {("paper", "cites", "paper"): tuple(CITES), ("author", "writes", "paper"): tuple(WRITES)}
    graph = dgl.heterograph(edges, {"paper": 4, "author": 3})
    graph.nodes["paper"].data.update(FIELDS)
    graph.edges["writes"].data["weight"] = torch.tensor([1.0, 2, 3])
    dgl.save_graphs(str(tmp_path / "graph.bin"), [graph])
    check_papers(imported("dgl", tmp_path / "graph.bin", tmp_path / "out"))
    (tmp_path / "other.bin").write_bytes(b"not a graph at all" * 9)
    with pytest.raises(InputError, match="not a saved DGL graph"):
        hinctl.import_graph("dgl", tmp_path / "other.bin", output=tmp_path / "other")


@pytest.mark.parametrize("form", ["object", "file", "file of its dict"])
def test_pyg(tmp_path, form):
    data = pytest.importorskip("torch_geometric.data").HeteroData()
    data["paper"].update(FIELDS)
    data["author"].num_nodes = 3
    data["paper", "cites", "paper"].edge_index = torch.tensor(CITES)
    data["author", "writes", "paper"].update(
        {"edge_index": torch.tensor(WRITES), "edge_weight": torch.tensor([1.0, 2, 3])}
    )
    torch.save(data if form == "file" else data.to_dict(), tmp_path / "graph.pt")
    check_papers(imported("pyg", data if form == "object" else tmp_path / "graph.pt", tmp_path / "out"))


def test_a_plain_pyg_graph_with_indices_and_rows_of_no_class(tmp_path):
    data = pytest.importorskip("torch_geometric.data").Data(
        x=FIELDS["x"].bfloat16(),
        edge_index=torch.tensor(CITES),
        y=torch.tensor([[1, 1], [0, 0], [1, 0], [0, 1]]),
        train_idx=torch.tensor([0, 1]),
        val_idx=torch.tensor([3]),
    )
    torch.save(data, tmp_path / "graph.pt")
    assert imported("pyg", tmp_path / "graph.pt", tmp_path / "out").task().train.labels.tolist() == [[1, 1], [0, 0]]


def test_a_file_that_would_run_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(MakesAFolder(), tmp_path / "graph.pt")
    with pytest.raises(InputError, match="without running code"):
        hinctl.import_graph("pyg", tmp_path / "graph.pt", output=tmp_path / "out")
    assert not (tmp_path / "ran").exists()
