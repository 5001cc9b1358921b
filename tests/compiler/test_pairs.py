"""Link tasks."""

SCHEMA = """
tables:
  user: {{key: id, columns: {{}}}}
  friend: {{edge: [a, b], columns: {{a: {{ref: user}}, b: {{ref: user}}}}}}
  follows: {{edge: [a, b], columns: {{a: {{ref: user}}, b: {{ref: user}}}}}}
task: {{link: friend, {}}}
"""


def test_a_pair_held_out_anywhere_is_an_edge_nowhere(build):
    compiled = build(
        SCHEMA.format("label: real, split: {column: part}"),
        user="id\na\nb\nc\nd\n",
        friend="a,b,part,real\na,b,train,1\nb,a,train,1\na,b,test,1\nb,c,train,1\nc,d,valid,1\na,d,train,0\n",
        follows="a,b\nb,a\nd,c\na,c\n",
    )
    assert (compiled.edges("friend"), compiled.edges("follows")) == ({("b", "c")}, {("a", "c")})
    assert compiled.result["edges"] == {"user->user": 2}
    assert compiled.result["split"] == {"train": 1, "valid": 1, "test": 1, "unseen": 0}
    assert compiled.query("SELECT source, target, label FROM test_pairs") == [(0, 1, True)]


def test_a_random_split_keeps_a_pair_with_its_reverse(build):
    pairs = "a,b\n" + "".join(f"{a},{b}\n" for a in range(30) for b in range(30) if a != b)
    compiled = build(SCHEMA.format(""), user="id\n" + "\n".join(map(str, range(30))), friend=pairs, follows="a,b\n")
    edges = compiled.edges("friend")
    assert edges == {(b, a) for a, b in edges}
    assert 0.5 < len(edges) / 870 < 0.7
