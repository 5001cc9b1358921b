"""Features by getML's FastProp or by featuretools, for benchmarks/past_features.py. It runs in their own environment.

python benchmarks/past_peers.py getml|featuretools FOLDER
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd


def by_getml(examples: pd.DataFrame, events: dict, folder: Path) -> tuple[pd.DataFrame, float]:
    import getml

    getml.engine.launch(launch_browser=False, home_directory=str(folder), allow_remote_ips=False)
    getml.engine.set_project("peer")
    try:
        keys = sorted({spec["key"] for spec in events.values()})

        def frame(name: str, rows: pd.DataFrame, **roles: list) -> object:
            return getml.DataFrame.from_pandas(rows, name, roles=roles)

        roles = {"join_key": keys, "time_stamp": ["cutoff"], "target": ["label"]}
        every = frame("every", examples[[*keys, "cutoff", "label"]], **roles)
        train = frame("train", examples.loc[examples.part == "train", [*keys, "cutoff", "label"]], **roles)
        model = getml.data.DataModel(every.to_placeholder("population"))
        tables = {}
        for name, spec in events.items():
            columns = {"numerical": spec["numbers"], "categorical": spec["categories"]}
            tables[name] = frame(name, spec["rows"], join_key=[spec["key"]], time_stamp=["time"], **columns)
            for days in spec["windows"]:
                model.add(placeholder := tables[name].to_placeholder(name))
                memory = {"memory": getml.data.time.days(days)} if days else {}
                model.population.join(placeholder, on=spec["key"], time_stamps=("cutoff", "time"), **memory)
        learner = getml.feature_learning.FastProp(loss_function="CrossEntropyLoss", num_threads=1, num_features=200)
        pipeline = getml.Pipeline(data_model=model, feature_learners=[learner])
        started = time.perf_counter()
        pipeline.fit(train, tables, check=False)
        values = pipeline.transform(every, tables)
        return pd.DataFrame(values).add_prefix("f"), time.perf_counter() - started
    finally:
        getml.engine.shutdown()


def by_featuretools(examples: pd.DataFrame, events: dict, folder: Path) -> tuple[pd.DataFrame, float]:
    import featuretools

    parts = []
    seconds = 0.0
    for name, spec in events.items():
        key = spec["key"]
        rows = spec["rows"].astype(dict.fromkeys(spec["categories"], "category")).reset_index(names="row")
        # featuretools may retype keys that are text, so they are numbered first.
        owners = pd.Index(pd.concat([rows[key], examples[key]]).unique())
        rows[key] = owners.get_indexer(rows[key])
        tables = featuretools.EntitySet().add_dataframe(rows, name, index="row", time_index="time")
        tables.add_dataframe(pd.DataFrame({key: range(len(owners))}), "owner", index=key)
        tables.add_relationship("owner", key, name, key)
        tables.add_last_time_indexes()
        cutoffs = pd.DataFrame({key: owners.get_indexer(examples[key]), "time": examples.cutoff})
        started = time.perf_counter()
        for days in spec["windows"]:
            values, _ = featuretools.dfs(
                entityset=tables,
                target_dataframe_name="owner",
                cutoff_time=cutoffs.drop_duplicates(),
                cutoff_time_in_index=True,
                training_window=f"{round(days * 24)} hours" if days else None,
                agg_primitives=["count", "sum", "mean", "max", "min", "num_unique", "time_since_last"],
                trans_primitives=[],
                max_depth=1,
            )
            values = values.astype(float).loc[pd.MultiIndex.from_frame(cutoffs)]
            parts.append(values.reset_index(drop=True).add_prefix(f"{days} "))
        seconds += time.perf_counter() - started
    return pd.concat(parts, axis=1), seconds


def main() -> None:
    warnings.simplefilter("ignore")
    peer, folder = sys.argv[1], Path(sys.argv[2])
    events = json.loads((folder / "events.json").read_text())
    for name, spec in events.items():
        spec["rows"] = pd.read_parquet(folder / f"{name}.parquet").astype({"time": "M8[ns]"})
    make = {"getml": by_getml, "featuretools": by_featuretools}[peer]
    values, seconds = make(pd.read_parquet(folder / "examples.parquet").astype({"cutoff": "M8[ns]"}), events, folder)
    values.to_parquet(folder / f"{peer}.parquet")
    (folder / f"{peer}.seconds").write_text(str(seconds))


if __name__ == "__main__":
    main()
