"""Recommendations checked from outside: links are held back before hinctl sees the tables, and pandas scores the lists.

python -m benchmarks.outside_lists DATA
"""

import argparse
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import hinctl
from benchmarks.common import run_hinctl

END_OF_KNOWN, HORIZON = pd.Timestamp("2011-11-08"), pd.Timedelta(days=30)


def trained(*question):
    for command in (["atomize", "tables", *question], ["train"], ["distill"]):
        _, seconds, gigabytes = run_hinctl(".", *command)
        print(f"  {command[0]}: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)
    hinctl.train(model="ease", output="ease.model")


def lists_of(model, rows, **options):
    hinctl.predict(model, rows, top=20, output="lists.parquet", **options)
    return pd.read_parquet("lists.parquet").groupby("source")["target"].agg(list)


def show(title, lists, wanted):
    """`wanted` has each source's set of held-back targets."""
    recalls, precisions = [], []
    for source, targets in wanted.items():
        hits = np.array([target in targets for target in lists.get(source, [])] + [False] * 20)[:20]
        recalls.append(hits.sum() / len(targets))
        precisions.append((hits[:10].cumsum() / np.arange(1, 11))[hits[:10]].sum() / min(10, len(targets)))
    print(
        f"  {title}: recall at 20 {100 * np.mean(recalls):.1f}, MAP at 10 {100 * np.mean(precisions):.1f}", flush=True
    )


def lastfm(data):
    """A fifth of the links are held back; and a tenth of the users whole, who then come with five links."""
    hinctl.import_graph("hgb", data / "hgb" / "LastFM", output="hgb")
    links = pd.read_parquet("hgb/user_artist.parquet").query("label == 1").sample(frac=1, random_state=0)
    links = links[["source", "target"]].astype(str).set_axis(["user_id", "artist_id"], axis=1)
    is_new = links["user_id"].astype(int) % 10 == 0
    is_given = links.groupby("user_id").cumcount() < 5
    is_held = np.arange(len(links)) % 5 == 0
    for folder, rows in (("tables", links[~is_new & ~is_held]), ("new", links[is_new & is_given])):
        Path(folder).mkdir()
        rows.to_csv(f"{folder}/plays.csv", index=False)
    trained("--target", "plays")
    for title, rows, held in (("known", "tables/plays.csv", ~is_new & is_held), ("new", "new", is_new & ~is_given)):
        wanted = links[held].groupby("user_id")["artist_id"].agg(set)
        for model in ("student", "teacher", "ease"):
            show(f"{title} users, {model}", lists_of(f"{model}.model", rows), wanted)
    hinctl.export("student.model", format="embeddings", output="towers.parquet")
    towers = pd.read_parquet("towers.parquet")
    users, artists = (towers[towers["type"].str.contains(name)].set_index("key") for name in ("user", "artist"))
    scores = pd.DataFrame(np.stack(users["embedding"]) @ np.stack(artists["embedding"]).T, users.index, artists.index)
    known = links[~is_new & ~is_held].groupby("user_id")["artist_id"].agg(list)
    lists = {user: scores.loc[user].drop(own).nlargest(20).index for user, own in known.items()}
    show("known users, the towers alone", lists, links[~is_new & is_held].groupby("user_id")["artist_id"].agg(set))


def retail(data):
    """The last 30 days are held back. The schema and the split are the default ones."""
    shutil.copytree(data / "retail", "tables")
    invoices, lines = (pd.read_parquet(f"tables/{name}.parquet") for name in ("invoice", "line"))
    known = invoices[invoices["issued"] <= END_OF_KNOWN]
    for name, rows in (("invoice", known), ("line", lines[lines["invoice_id"].isin(known["invoice_id"])])):
        Path(f"tables/{name}.parquet").unlink()
        rows.to_parquet(f"tables/{name}.parquet", index=False)
    label = "list(product_id) FILTER (WHERE invoice.kind = 'sale')"
    trained("--forecast", "customer", "--over", "line", "--horizon", "30d", "--active", "180d", "--label", label)
    later = invoices[invoices["issued"].between(END_OF_KNOWN, END_OF_KNOWN + HORIZON, "right")].query("kind == 'sale'")
    bought = lines.merge(later.dropna(subset="customer_id"), on="invoice_id")
    wanted = bought.groupby(bought["customer_id"].astype(int).astype(str))["product_id"].agg(set)
    for model in ("student", "teacher", "ease"):
        lists = lists_of(f"{model}.model", "tables", at=END_OF_KNOWN.date())
        show(model, lists, wanted[wanted.index.isin(lists.index)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.absolute()
    for check in (lastfm, retail):
        print(f"{check.__name__}: {check.__doc__}", flush=True)
        with TemporaryDirectory() as folder, chdir(folder):
            check(data)


if __name__ == "__main__":
    main()
