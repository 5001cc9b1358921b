"""The rival in benchmarks.databases: SQL features written for each task, then tuned LightGBM.

It takes the split and the labels from a `.hin`, and all else from the raw tables. It learns from training labels only.
Validation rows stop it early and choose its settings.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import duckdb
import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

METRICS = {"r2": r2_score, "accuracy": accuracy_score, "roc_auc": roc_auc_score}
FOLDS = 10
GRID = [
    {"num_leaves": 4, "min_data_in_leaf": 20, "feature_fraction": 0.5},
    {"num_leaves": 15, "min_data_in_leaf": 10, "feature_fraction": 0.3},
    {"num_leaves": 15, "min_data_in_leaf": 20, "feature_fraction": 0.5, "extra_trees": True},
    {"num_leaves": 63, "min_data_in_leaf": 40, "feature_fraction": 0.3},
]
SHARED_SETTINGS = {
    "learning_rate": 0.04,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 5,
    "max_bin": 127,
    # The grid changes min_data_in_leaf on one Dataset.
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Task:
    target: str
    metric: str
    # Takes a connection and the folder of tables. Gives a row for each target row: its `key` as in the graph, its
    # features, and optionally `original`, on which copies of one row agree.
    features: Callable
    # Queries of (key, token). Rows that share a token lend one another their training labels, out of fold.
    peers: dict[str, str]
    # Takes the folder of raw tables and one to write. Without it, the raw tables serve, with an inferred schema.
    prepare: Callable | None = None
    # Whether the rival is written for rows whose parents are known, where inference would keep each parent in one part.
    is_split_by_row: bool = False


def connect():
    # One thread keeps row numbers and sums of floats the same from run to run.
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def load_parquet(connection, folder):
    for path in sorted(folder.glob("*.parquet")):
        connection.execute(f"CREATE TABLE {path.stem} AS FROM read_parquet(?)", [str(path)])


def write_prepared(source, folder, queries, schema):
    folder.mkdir(parents=True, exist_ok=True)
    with connect() as connection:
        load_parquet(connection, source)
        for name, query in queries.items():
            connection.sql(query).write_parquet(str(folder / f"{name}.parquet"))
    # Written last, so that a folder with a schema is whole.
    (folder / "schema.yaml").write_text(schema)


def shares(connection, query, prefix, most=40):
    """From a query of (key, token): for each of the commonest tokens, its share of a row's tokens."""
    pairs = connection.execute(query).df().dropna()
    table = pd.crosstab(pairs["key"], pairs["token"], normalize="index")
    commonest = table.sum().sort_values(ascending=False, kind="stable").index[:most]
    return table[commonest].add_prefix(prefix)


def imdb_features(connection, folder):
    connection.execute(
        "CREATE TABLE movie AS SELECT row_number() OVER () AS key, * EXCLUDE (imdb_score) FROM read_csv(?)",
        [str(folder / "movie_metadata.csv")],
    )
    connection.execute("""
        CREATE TABLE role AS
        SELECT key, unnest([actor_1_name, actor_2_name, actor_3_name]) AS actor, num_voted_users FROM movie
    """)
    movies = connection.execute("""
        WITH career AS (
            SELECT actor, count(*) AS films, avg(ln(num_voted_users)) AS votes FROM role GROUP BY actor
        ), ensemble AS (
            SELECT key, avg(films) AS cast_films, avg(votes) AS cast_votes FROM role JOIN career USING (actor)
            GROUP BY key
        )
        SELECT * EXCLUDE (
                director_name, actor_1_name, actor_2_name, actor_3_name, genres, movie_title, plot_keywords,
                movie_imdb_link
            ),
            movie_imdb_link AS original,
            num_user_for_reviews / num_voted_users AS reviews_per_vote,
            num_critic_for_reviews / num_voted_users AS critics_per_vote,
            num_critic_for_reviews / num_user_for_reviews AS critics_per_review,
            movie_facebook_likes / num_voted_users AS likes_per_vote,
            gross / num_voted_users AS gross_per_vote,
            budget / num_voted_users AS budget_per_vote,
            gross / budget AS gross_per_budget,
            ln(num_voted_users) - avg(ln(num_voted_users)) OVER (PARTITION BY title_year) AS votes_for_its_year,
            count(director_name) OVER director AS director_films,
            avg(ln(num_voted_users)) OVER director AS director_votes,
            title_year - min(title_year) OVER director AS director_years,
            len(string_split(genres, '|')) AS genre_count,
            length(movie_title) AS title_length
        FROM movie LEFT JOIN ensemble USING (key)
        WINDOW director AS (PARTITION BY director_name)
    """).df()
    genres = shares(connection, "SELECT key, unnest(string_split(genres, '|')) AS token FROM movie", "genre ")
    return movies.join(genres, on="key")


IMDB_PEERS = {
    "director": "SELECT key, director_name FROM movie",
    "actor": "SELECT key, actor FROM role",
    "genres": "SELECT key, genres FROM movie",
    "keyword": "SELECT key, unnest(string_split(plot_keywords, '|')) FROM movie",
    "title": r"SELECT key, unnest(regexp_extract_all(lower(movie_title), '\w+')) FROM movie",
}


def f1_features(connection, folder):
    for name in ("drivers", "results", "races", "circuits", "constructors"):
        path = str(folder / f"{name}.csv")
        connection.execute(rf"CREATE TABLE {name} AS FROM read_csv(?, nullstr = '\N', sample_size = -1)", [path])
    connection.execute("""
        CREATE TABLE entry AS
        SELECT driverId AS key, raceId, constructorId, year, grid, positionOrder, points, lat, lng, country,
            constructors.nationality AS team_nationality
        FROM results JOIN races USING (raceId) JOIN circuits USING (circuitId) JOIN constructors USING (constructorId)
    """)
    return connection.execute("""
        SELECT driverId AS key, year(dob) AS born, min(year) AS first_year, max(year) AS last_year,
            min(year) - year(dob) AS first_age, count(raceId) AS races, count(DISTINCT country) AS countries,
            count(DISTINCT constructorId) AS teams, avg(grid) AS grid, avg(positionOrder) AS finish,
            avg(points) AS points, avg(lat) AS latitude, avg(lng) AS longitude
        FROM drivers LEFT JOIN entry ON key = driverId
        GROUP BY driverId, dob
    """).df()


def letters_of(column, length):
    """A query of each driver's runs of letters, with marks for a name's start and end."""
    return f"""
        SELECT driverId, substr(name, unnest(range(1, length(name) - {length} + 2)), {length})
        FROM (SELECT driverId, '^' || lower({column}) || '$' AS name FROM drivers)
    """


F1_PEERS = {
    "forename": "SELECT driverId, forename FROM drivers",
    "surname": "SELECT driverId, surname FROM drivers",
    "forename_letters": letters_of("forename", 3),
    "surname_letters": letters_of("surname", 3),
    "surname_pairs": letters_of("surname", 2),
    "surname_ending": "SELECT driverId, right(surname, 2) FROM drivers",
    "team": "SELECT key, constructorId FROM entry",
    "team_season": "SELECT key, (constructorId, year)::TEXT FROM entry",
    "team_nationality": "SELECT key, team_nationality FROM entry",
    "race": "SELECT key, raceId FROM entry",
    "country": "SELECT key, country FROM entry",
    # Many drove only at home, or began there.
    "first_country": "SELECT key, arg_min(country, (year, raceId)) FROM entry GROUP BY key",
    "only_country": "SELECT key, min(country) FROM entry GROUP BY key HAVING count(DISTINCT country) = 1",
}


def chinook_features(connection, folder):
    path = (folder / "Chinook_Sqlite.sqlite").resolve()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        for name in ("Track", "Album", "PlaylistTrack", "InvoiceLine"):
            connection.register(name, pd.read_sql(f"SELECT * FROM {name}", database))
    tracks = connection.execute("""
        SELECT TrackId AS key, MediaTypeId::TEXT AS media, Milliseconds, Bytes, UnitPrice,
            Bytes / Milliseconds AS bit_rate, length(Name) AS name_length, Composer IS NULL AS no_composer,
            count(*) OVER album AS album_tracks, avg(Milliseconds) OVER album AS album_milliseconds,
            count(DISTINCT Composer) OVER album AS album_composers,
            count(*) OVER (PARTITION BY ArtistId) AS artist_tracks,
            (SELECT count(*) FROM PlaylistTrack WHERE TrackId = Track.TrackId) AS playlists,
            (SELECT count(*) FROM InvoiceLine WHERE TrackId = Track.TrackId) AS sales
        FROM Track JOIN Album USING (AlbumId)
        WINDOW album AS (PARTITION BY AlbumId)
    """).df()
    playlists = shares(connection, "SELECT TrackId AS key, PlaylistId AS token FROM PlaylistTrack", "playlist ")
    return tracks.join(playlists, on="key")


CHINOOK_PEERS = {
    "album": "SELECT TrackId, AlbumId FROM Track",
    "artist": "SELECT TrackId, ArtistId FROM Track JOIN Album USING (AlbumId)",
    "composer": "SELECT TrackId, Composer FROM Track",
    "playlists": "SELECT TrackId, list(PlaylistId ORDER BY PlaylistId)::TEXT FROM PlaylistTrack GROUP BY TrackId",
    "invoice": "SELECT TrackId, InvoiceId FROM InvoiceLine",
    "media": "SELECT TrackId, MediaTypeId FROM Track",
    "name": r"SELECT TrackId, unnest(regexp_extract_all(lower(Name), '\pL+')) FROM Track",
    "title": r"SELECT TrackId, unnest(regexp_extract_all(lower(Title), '\pL+')) FROM Track JOIN Album USING (AlbumId)",
}

CUT_OFF = "TIMESTAMP '2011-09-10'"
# As `hinctl init` infers it.
RETAIL_SCHEMA = """\
tables:
  customer:
    key: customer_id
    columns: {country: category}
  invoice:
    key: invoice_id
    columns: {customer_id: {ref: customer}, issued: date, kind: category}
  line:
    columns: {invoice_id: {ref: invoice}, product_id: {ref: product}, quantity: number, price: number}
  product:
    key: product_id
    columns: {description: text}
task:
  predict: customer.returns
  kind: classify
"""


def prepare_retail(source, folder):
    """The shop as it stood at the cut-off, and who has an invoice in the next 90 days."""
    invoices = f"FROM invoice WHERE issued < {CUT_OFF}"
    lines = f"FROM line WHERE invoice_id IN (SELECT invoice_id {invoices})"
    queries = {
        "customer": f"""
            SELECT customer_id, country,
                bool_or(issued >= {CUT_OFF} AND issued < {CUT_OFF} + INTERVAL 90 DAY)::INTEGER AS "returns"
            FROM customer JOIN invoice USING (customer_id)
            GROUP BY customer_id, country HAVING min(issued) < {CUT_OFF} ORDER BY customer_id
        """,
        "invoice": invoices,
        "line": lines,
        # A product that was first sold later was not yet known.
        "product": f"FROM product WHERE product_id IN (SELECT product_id {lines})",
    }
    write_prepared(source, folder, queries, RETAIL_SCHEMA)


def retail_features(connection, folder):
    load_parquet(connection, folder)
    connection.execute(f"""
        CREATE TABLE bought AS
        SELECT customer_id AS key, *, quantity * price AS amount, date_diff('day', issued, {CUT_OFF}) AS age,
            count(DISTINCT customer_id) OVER (PARTITION BY product_id) AS buyers
        FROM line JOIN invoice USING (invoice_id) LEFT JOIN product USING (product_id)
        WHERE customer_id IS NOT NULL
    """)
    windows = ", ".join(
        f"count(*) FILTER (age <= {days}) AS visits_{days}, "
        f"coalesce(sum(spend) FILTER (age <= {days}), 0) AS spend_{days}"
        for days in (30, 60, 90, 180)
    )
    return connection.execute(f"""
        WITH visit AS (
            SELECT key, age, sum(amount) AS spend, age - lag(age) OVER (PARTITION BY key ORDER BY age) AS gap
            FROM bought GROUP BY key, age
        ), rhythm AS (
            SELECT key, count(*) AS visits, min(age) AS recency, max(age) AS tenure, avg(age) AS mean_age,
                count(DISTINCT age // 30) AS active_months, sum(exp(-age / 90)) AS recent_visits,
                count(*) / (max(age) + 30) AS visit_rate, avg(gap) AS mean_gap, max(gap) AS longest_gap,
                stddev(gap) AS gap_spread, min(age) / avg(gap) AS gaps_since_last, sum(spend) AS spend,
                avg(spend) AS mean_spend, max(spend) AS most_spend, arg_min(spend, age) AS last_spend, {windows}
            FROM visit GROUP BY key
        ), basket AS (
            SELECT key, count(DISTINCT invoice_id) AS invoices, count(*) AS lines, sum(quantity) AS items,
                count(DISTINCT invoice_id) FILTER (kind = 'cancellation') AS cancellations,
                coalesce(sum(amount) FILTER (kind = 'cancellation'), 0) AS refunds,
                count(DISTINCT product_id) AS products, count(*) / count(DISTINCT product_id) AS lines_per_product,
                count(*) / count(DISTINCT invoice_id) AS lines_per_invoice, median(quantity) AS usual_quantity,
                avg(price) AS mean_price, avg(buyers) AS popularity, avg(hour(issued)) AS usual_hour,
                avg((description LIKE '%CHRISTMAS%')::INTEGER) AS christmas_share
            FROM bought GROUP BY key
        )
        SELECT * FROM (SELECT customer_id AS key, country FROM customer)
        LEFT JOIN rhythm USING (key) LEFT JOIN basket USING (key)
    """).df()


RETAIL_PEERS = {"product": "SELECT key, product_id FROM bought"}

# As `hinctl init` infers it, but for the lines with a comment.
FLIGHTS_SCHEMA = """\
tables:
  flights:
    time: none
    columns:
      month: number
      day: number
      sched_dep_time: number
      sched_arr_time: number
      carrier: {ref: airlines}
      flight: {type: category, entity: true}  # a name, not a quantity
      tailnum: {ref: planes, dangling: keep}
      origin:
        - {ref: airports}
        - {ref: weather, with: [time_hour], dangling: drop}  # the weather there in that hour
      dest: {ref: airports, dangling: keep}
      distance: number
      hour: number
      minute: number
      time_hour: date
  airlines:
    key: carrier
    columns: {name: category}
  airports:
    key: faa
    columns:
      name: text
      lat: number
      lon: number
      alt: number
      tz: number
      dst: category  # a rule for daylight saving, not an entity
      tzone: category
  planes:
    key: tailnum
    columns:
      year: number
      type: category
      manufacturer: category
      model: {type: category, entity: true}
      engines: number
      seats: number
      speed: number
      engine: category
  weather:
    key: [origin, time_hour]  # so that a flight can refer to it
    columns:
      origin: {ref: airports}
      month: number
      day: number
      hour: number
      temp: number
      dewp: number
      humid: number
      wind_dir: number
      wind_speed: number
      wind_gust: number
      precip: number
      pressure: number
      visib: number
      time_hour: date
task:
  predict: flights.late
  kind: classify
"""


BY_TIME = "CASE WHEN month < 3 THEN 'train' WHEN day <= 15 THEN 'valid' ELSE 'test' END"


def prepare_flights(source, folder, by_time=False):
    """The flights of one quarter that left, without what is known only once they have."""
    queries = {
        "flights": f"""
            SELECT * EXCLUDE (dep_time, dep_delay, arr_time, arr_delay, air_time), (dep_delay > 15)::INTEGER AS late,
                {BY_TIME} AS part
            FROM flights WHERE month <= 3 AND dep_delay IS NOT NULL
        """,
        "airlines": "FROM airlines",
        "airports": "FROM airports",
        "planes": "FROM planes",
        "weather": "FROM weather WHERE month <= 3",
    }
    write_prepared(source, folder, queries, FLIGHTS_SCHEMA + ("  split: {column: part}\n" if by_time else ""))


def flights_features(connection, folder):
    load_parquet(connection, folder)
    connection.execute("""
        CREATE TABLE leg AS
        SELECT rowid + 1 AS key, * EXCLUDE (late, part), dayofyear(make_date(year, month, day)) AS day_of_year,
            isodow(make_date(year, month, day)) AS weekday, hour * 60 + minute AS minute_of_day
        FROM flights
    """)
    return connection.execute("""
        WITH sky AS (
            SELECT origin, time_hour, temp, dewp, humid, wind_dir, wind_speed, wind_gust, precip, pressure, visib,
                sum(precip) OVER lately AS recent_precip, min(visib) OVER lately AS recent_visib,
                avg(wind_speed) OVER lately AS recent_wind, pressure - first(pressure) OVER lately AS pressure_change,
                sum(precip) OVER whole_day AS day_precip, avg(visib) OVER whole_day AS day_visib
            FROM weather
            WINDOW lately AS (PARTITION BY origin ORDER BY time_hour RANGE INTERVAL 6 HOUR PRECEDING),
                whole_day AS (PARTITION BY origin, month, day)
        )
        SELECT key, day_of_year, weekday, minute_of_day, sched_arr_time, carrier, flight, origin, dest, distance,
            lat, lon, planes.year AS built, seats, manufacturer, sky.* EXCLUDE (origin, time_hour),
            count(*) OVER (PARTITION BY origin, time_hour) AS hour_departures,
            -- Cancelled flights are not in the table, so a thin day is a bad one.
            count(*) OVER (PARTITION BY origin, day_of_year) AS day_departures,
            count(*) OVER (PARTITION BY carrier, day_of_year)
                / count(*) OVER (PARTITION BY carrier, weekday) AS carrier_day_share,
            count(*) OVER (PARTITION BY carrier, flight) AS flight_runs,
            count(*) OVER (PARTITION BY tailnum) AS plane_flights,
            row_number() OVER plane_day AS leg_of_day,
            minute_of_day - lag(minute_of_day) OVER plane_day AS since_last_leg,
            -- The time left over once the plane has flown there and back, at 7 miles a minute.
            minute_of_day - lag(minute_of_day + 2 * distance / 7) OVER plane_day AS slack,
            lead(minute_of_day) OVER plane_day - minute_of_day - 2 * distance / 7 AS next_slack
        FROM leg LEFT JOIN sky USING (origin, time_hour) LEFT JOIN planes USING (tailnum)
        LEFT JOIN airports ON faa = dest
        WINDOW plane_day AS (PARTITION BY tailnum, day_of_year ORDER BY minute_of_day, key)
    """).df()


FLIGHTS_PEERS = {
    "flight": "SELECT key, (carrier, flight)::TEXT FROM leg",
    "plane": "SELECT key, tailnum FROM leg",
    "plane_day": "SELECT key, (tailnum, day_of_year)::TEXT FROM leg",
    "origin_day": "SELECT key, (origin, day_of_year)::TEXT FROM leg",
    "dest_day": "SELECT key, (dest, day_of_year)::TEXT FROM leg",
    "carrier_day": "SELECT key, (carrier, origin, day_of_year)::TEXT FROM leg",
    # Windows that overlap, so that nearer hours count for more.
    "origin_hours": "SELECT key, (origin, day_of_year, hour + shift)::TEXT FROM leg, range(2) AS shifts(shift)",
    "city_hours": "SELECT key, (day_of_year, hour + shift)::TEXT FROM leg, range(2) AS shifts(shift)",
    "carrier_hours": "SELECT key, (carrier, day_of_year, hour + shift)::TEXT FROM leg, range(4) AS shifts(shift)",
    "dest_hours": "SELECT key, (dest, day_of_year, hour + shift)::TEXT FROM leg, range(4) AS shifts(shift)",
}


def later_flights_features(connection, folder):
    """No later day is in training, so neither the date nor the same day's labels can help."""
    return flights_features(connection, folder).drop(columns="day_of_year")


TASKS = {
    "imdb-raw": Task("movie_metadata.imdb_score", "r2", imdb_features, IMDB_PEERS),
    "f1": Task("drivers.nationality", "accuracy", f1_features, F1_PEERS),
    # The rival without the spelling of names, which hinctl does not read.
    "f1-unspelt": Task(
        "drivers.nationality",
        "accuracy",
        f1_features,
        {name: query for name, query in F1_PEERS.items() if not name.startswith(("surname", "forename_"))},
    ),
    "chinook": Task("Track.GenreId", "accuracy", chinook_features, CHINOOK_PEERS, is_split_by_row=True),
    "retail": Task("customer.returns", "roc_auc", retail_features, RETAIL_PEERS, prepare_retail),
    "flights": Task(
        "flights.late",
        "roc_auc",
        later_flights_features,
        {name: FLIGHTS_PEERS[name] for name in ("flight", "plane")},
        partial(prepare_flights, by_time=True),
    ),
    "flights-shuffled": Task("flights.late", "roc_auc", flights_features, FLIGHTS_PEERS, prepare_flights),
}


def read_split(hin, task):
    """The `key`, `part` and `label` of each labelled target row."""
    query = """
        SELECT key, part::TEXT AS part, label
        FROM split JOIN nodes USING (id) JOIN (FROM labels UNION ALL FROM test_labels) USING (id)
        WHERE type = ? ORDER BY id
    """
    with duckdb.connect(str(hin), read_only=True, config={"threads": 1}) as connection:
        return connection.execute(query, [task.target.partition(".")[0]]).df()


def membership(connection, query, keys):
    """A sparse matrix of rows by tokens: 1 where the row has the token."""
    pairs = connection.execute(f"""
        SELECT DISTINCT key::TEXT AS key, token::TEXT AS token FROM ({query}) AS pairs(key, token)
        WHERE token IS NOT NULL ORDER BY ALL
    """).df()
    rows = keys.get_indexer(pairs["key"])
    columns, tokens = pd.factorize(pairs["token"])
    kept = rows >= 0
    return sparse.csr_array((np.ones(kept.sum()), (rows[kept], columns[kept])), shape=(len(keys), len(tokens)))


def peer_means(members, targets, folds):
    """Target encoding: how far the mean target of each row's peers is from that of all rows, and how many they are.

    `folds` is -1 outside the training rows, and `targets` has the training rows only. No row hears from its own fold.
    """
    training = folds >= 0
    means = np.zeros((len(folds), targets.shape[1]))
    support = np.zeros(len(folds))
    for fold in np.unique(folds):
        lending = folds[training] != fold
        lenders = members[training][lending]
        borrowers = members[folds == fold]
        counts = lenders.sum(axis=0)
        # The added 1 shrinks a token with few rows towards no effect.
        effects = lenders.T @ (targets[lending] - targets[lending].mean(axis=0)) / (counts[:, None] + 1)
        known = np.maximum(borrowers @ (counts > 0), 1)
        means[folds == fold] = borrowers @ effects / known[:, None]
        support[folds == fold] = borrowers @ counts / known
    return means, support


def design(task, tables, keys, training, targets, seed):
    """The features. There is a row for each key and column of `targets`, with a key's rows together.

    So with many classes, one model judges every pair of a row and a class. A rare class then gains from what the
    common ones teach, such as that an album's tracks share a genre.
    """
    with connect() as connection:
        features = task.features(connection, tables)
        members = {name: membership(connection, query, keys) for name, query in task.peers.items()}
    features = features.set_index(features.pop("key").astype(str)).loc[keys]
    # Copies share a fold, or one would lend the other its own label.
    originals, distinct = pd.factorize(features.pop("original") if "original" in features else keys)
    folds = np.where(training, np.random.default_rng(seed).permutation(len(distinct))[originals] % FOLDS, -1)
    for name in features:
        is_number = pd.api.types.is_numeric_dtype(features[name])
        features[name] = features[name].astype(float if is_number else "category")
    width = targets.shape[1]
    features = features.iloc[np.repeat(np.arange(len(keys)), width)].reset_index(drop=True)
    added = {}
    for name, matrix in members.items():
        means, support = peer_means(matrix, targets, folds)
        added[f"{name} mean"] = means.ravel()
        added[f"{name} support"] = np.repeat(support, width)
        if width > 1:
            added[f"{name} behind"] = (means.max(axis=1, keepdims=True) - means).ravel()
    if width > 1:
        added["class"] = pd.Categorical(np.tile(np.arange(width), len(keys)))
        added["class share"] = np.tile(targets.mean(axis=0), len(keys))
    return features.assign(**added)


def tuned_booster(objective, training, validation, seed):
    """The booster of the grid with the least validation loss."""
    boosters = []
    for settings in GRID:
        parameters = SHARED_SETTINGS | settings | {"objective": objective, "seed": seed}
        stopping = lgb.early_stopping(50, verbose=False)
        boosters.append(lgb.train(parameters, training, 2000, valid_sets=[validation], callbacks=[stopping]))
    return min(boosters, key=lambda booster: min(booster.best_score["valid_0"].values()))


def rival_scores(task, tables, split, seed):
    """The task's metric on the `valid` and the `test` rows of `split`."""
    parts = split["part"].to_numpy()
    training = parts == "train"
    if task.metric == "accuracy":
        labels = split["label"].to_numpy()
        classes = np.unique(labels[training])
        targets = (labels[:, None] == classes).astype(float)
    else:
        labels = split["label"].astype(float).to_numpy()
        targets = labels[:, None]
    features = design(task, tables, pd.Index(split["key"]), training, targets[training], seed)

    def features_of(part):
        return features[np.repeat(parts == part, targets.shape[1])]

    def dataset(part):
        return lgb.Dataset(features_of(part), targets[parts == part].ravel(), free_raw_data=False)

    booster = tuned_booster("regression" if task.metric == "r2" else "binary", dataset("train"), dataset("valid"), seed)
    scores = {}
    for part in ("valid", "test"):
        predicted = booster.predict(features_of(part))
        if task.metric == "accuracy":
            predicted = classes[predicted.reshape(-1, len(classes)).argmax(axis=1)]
        scores[part] = float(METRICS[task.metric](labels[parts == part], predicted))
    return scores
