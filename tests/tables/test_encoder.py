import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posterity._codec import OwnCode, from_tree, to_tree
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError, PosterityWarning
from posterity._io import storage
from posterity._io.tables import as_frame, find_column, limits

pytestmark = pytest.mark.filterwarnings("error")
N = 120


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": rng.normal(50, 3, N),
            "gappy": np.where(np.arange(N) < 10, np.nan, rng.normal(size=N)),
            "town": rng.choice(["Oslo", " Oslo ", "Bern", "Rome"], N),
            "new": rng.random(N) < 0.3,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 30_000, N), "h"),
        }
    )


@pytest.fixture(scope="module")
def encoder(mixed):
    return Encoder.fit(mixed)


def encoded(data, **options):
    return Encoder.fit(data, **options).transform(data)


def standardised(values):
    return (values - np.mean(values)) / np.std(values)


def test_each_kind_of_column_becomes_the_features_it_should(mixed, encoder):
    X = encoder.transform(mixed)
    features = dict(zip(encoder.feature_names, X.T, strict=True))
    assert X.dtype == np.float32
    assert list(encoder.kinds.values()) == ["number", "number", "category", "boolean", "date"]
    assert [i for group in encoder.groups.values() for i in group] == list(range(X.shape[1]))
    np.testing.assert_allclose(features["size"], standardised(mixed["size"]), atol=1e-6)
    np.testing.assert_array_equal(features["gappy (missing)"], mixed["gappy"].isna())
    np.testing.assert_allclose(features["gappy"][:10], np.median(features["gappy"][10:]), atol=1e-6)
    np.testing.assert_array_equal(features["town=Oslo"], mixed["town"].str.strip() == "Oslo")
    np.testing.assert_array_equal(features["new"], mixed["new"])
    hour = np.sin(2 * np.pi * mixed["sold"].dt.hour / 24)
    np.testing.assert_allclose(features["sold (hour sin)"], hour, atol=1e-6)


@pytest.mark.parametrize(
    ("frequency", "count", "cycles"),
    [("D", 7, []), ("D", 60, ["weekday"]), ("MS", 36, ["season"]), ("h", 100, ["hour"])],
)
def test_dates_get_only_the_cycles_that_their_span_shows(frequency, count, cycles):
    frame = pd.DataFrame({"t": pd.date_range("2021-01-01", periods=count, freq=frequency)})
    waves = [f"t ({cycle} {wave})" for cycle in cycles for wave in ("sin", "cos")]
    assert Encoder.fit(frame).feature_names == ["t (trend)", *waves]


def test_columns_match_by_name_in_any_order_case_or_spacing(mixed, encoder):
    other = mixed.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(z=np.inf)
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(mixed))
    with pytest.raises(PosterityError, match=r"no column 'size'\. Did you mean 'sizes'"):
        encoder.transform(mixed.rename(columns={"size": "sizes"}))


def test_an_exact_name_wins_and_a_doubtful_one_is_refused():
    assert find_column(["a b", "AB"], "AB") == "AB"
    with pytest.raises(PosterityError, match="could be 'a b', 'AB'"):
        find_column(["a b", "AB"], "ab")


def test_a_row_encodes_the_same_alone_as_text_and_from_a_saved_state(mixed, encoder, tmp_path):
    storage.write(tmp_path / "e", to_tree(encoder))
    loaded = from_tree(storage.read(tmp_path / "e"), OwnCode())
    X = encoder.transform(mixed)
    np.testing.assert_array_equal(loaded.transform(mixed), X)
    np.testing.assert_array_equal(loaded.transform(mixed[:1]), X[:1])
    np.testing.assert_array_equal(loaded.transform(mixed.astype(str)), X)
    np.testing.assert_array_equal(loaded.transform(mixed.to_numpy()), X)
    assert (loaded.summary(), loaded.notes) == (encoder.summary(), encoder.notes)


def test_polars_nullable_and_record_input_equal_pandas(mixed, encoder):
    polars = pytest.importorskip("polars")
    for other in (
        polars.DataFrame(mixed.to_dict("list")),
        mixed.convert_dtypes(),
        mixed.to_dict("records"),
    ):
        np.testing.assert_array_equal(encoded(other), encoder.transform(mixed))


def test_unseen_levels_and_new_gaps_are_tolerated_with_a_warning(mixed, encoder):
    with pytest.warns(PosterityWarning, match="'town'.*not seen in training.*'Lima'"):
        X = encoder.transform(mixed[:2].assign(town=["Lima", "OSLO"]))
    assert X[:, encoder.groups["town"]].sum(axis=1).tolist() == [0, 1]
    for name in ("size", "town", "new", "sold"):
        with pytest.warns(PosterityWarning, match=f"'{name}' has 1 empty cell but had none"):
            assert np.isfinite(encoder.transform(mixed[:1].assign(**{name: None}))).all()


def test_rare_levels_are_pooled_and_not_mistaken_for_unseen():
    frame = pd.DataFrame({"c": ["a", "b"] * 30 + [f"rare{i}" for i in range(30)]})
    encoder = Encoder.fit(frame)
    assert encoder.feature_names == ["c=a", "c=b", "c (other)"]
    assert encoder.transform(frame).sum(axis=0).tolist() == [30, 30, 30]
    assert "rare7" not in repr(to_tree(encoder))


def test_declared_categories_match_however_the_number_is_typed():
    encoder = Encoder.fit(pd.DataFrame({"c": [1, 2, 3]}), categorical=["C"])
    for cells in ([1.0, 2.0, 3.0], ["1", "2.0", " 3"]):
        np.testing.assert_array_equal(encoder.transform({"c": cells}), np.eye(3))


def test_constant_columns_do_nothing_and_tiny_variation_is_used():
    x = np.linspace(-1, 1, N)
    sums = np.resize([0.3, 0.1 + 0.2], N)
    frame = pd.DataFrame({"a": 0.1, "b": 2024, "c": sums, "d": "x", "tiny": 1e-12 * x, "e": None})
    assert Encoder.fit(frame).columns == ["tiny"]
    np.testing.assert_allclose(encoded(frame)[:, 0], standardised(x), atol=1e-6)


@given(power=st.integers(-200, 200), shift=st.sampled_from([0, 1e6]))
def test_features_do_not_depend_on_a_columns_unit(power, shift):
    X = np.random.default_rng(0).lognormal(sigma=[0.1, 3], size=(N, 2))
    np.testing.assert_allclose(encoded((X + shift) * 10.0**power), encoded(X), atol=1e-5)


def test_only_heavy_tails_are_squashed_and_their_order_is_kept():
    rng = np.random.default_rng(0)
    ordinary = [rng.normal(size=2000), rng.exponential(size=2000), rng.random(2000) < 0.01]
    ordinary.append(rng.uniform(size=2000) * (rng.random(2000) < 0.05))
    for x in ordinary:
        np.testing.assert_allclose(encoded(1.0 * x)[:, 0], standardised(1.0 * x), atol=1e-5)
    heavy = np.sort(rng.lognormal(sigma=2.5, size=2000))
    squashed = encoded(heavy)[:, 0]
    assert squashed.max() < 8 < standardised(heavy).max()
    assert (np.diff(squashed) >= 0).all()


def test_ids_row_numbers_and_free_text_are_left_out_but_years_stay():
    rows = np.arange(N)
    frame = pd.DataFrame(
        {
            "Unnamed: 0": rows,
            "customerID": rows * 37 + 5,
            "plate": [f"AB-{i}" for i in rows],
            "remark": [f"came back for the {i % 80} time" for i in rows],
            "year": 1900 + rows,
            "paid": rows * 3,
            "store_id": rows % 4,
        }
    )
    encoder = Encoder.fit(frame)
    assert encoder.kinds == {"year": "number", "paid": "number", "store_id": "category"}
    assert all(repr(name) in encoder.summary() for name in frame.columns[:4])
    assert "customerID" in Encoder.fit(frame, keep=["customerid"]).columns
    assert encoded(frame.iloc[:, :2].to_numpy()).shape == (N, 2)


def test_with_no_usable_column_there_is_one_zero_feature():
    frame = pd.DataFrame({"a": [1, 1, 1]})
    assert encoded(frame).tolist() == [[0], [0], [0]]
    assert "No column is usable" in Encoder.fit(frame).notes[-1]


@pytest.mark.parametrize(("cell", "why"), [("oops", "not a number"), (np.inf, "infinite")])
def test_a_stray_word_or_an_infinity_is_refused_with_column_and_row(mixed, encoder, cell, why):
    frame = mixed.astype({"size": object})
    frame.loc[17, "size"] = cell
    for step in (Encoder.fit, encoder.transform):
        with pytest.raises(PosterityError, match=f"'size', row 17: .*{why}"):
            step(frame)


def test_a_value_beyond_float32_is_refused(mixed, encoder):
    with pytest.raises(PosterityError, match="'size', row 0"):
        encoder.transform(mixed.assign(size=1e60))


def test_grids_span_the_training_values_and_can_be_encoded(mixed, encoder):
    assert encoder.grid("size", 5)[[0, -1]].tolist() == [mixed["size"].min(), mixed["size"].max()]
    assert encoder.grid("sold", 5)[-1] == mixed["sold"].max()
    assert set(encoder.grid("town", 5)) == {"Oslo", "Bern", "Rome"}
    for name in encoder.columns:
        grid = encoder.grid(name, 5)
        X = encoder.transform(mixed.iloc[[0] * len(grid)].assign(**{name: grid}))
        assert len(np.unique(X, axis=0)) == len(grid)


def test_bad_shapes_and_too_many_levels_are_refused(monkeypatch):
    with pytest.raises(PosterityError, match="X has 2 columns, but the model was fitted on 3"):
        Encoder.fit(np.eye(3)).transform(np.eye(2))
    for bad in (np.zeros((2, 2, 2)), [[1, 2], [3]], "table.csv"):
        with pytest.raises(PosterityError, match="X is"):
            as_frame(bad)
    monkeypatch.setattr(limits, "MAX_LEVELS", 2)
    with pytest.raises(PosterityError, match="3 levels; the limit is 2"):
        Encoder.fit({"c": list("abc")}, categorical=["c"])


def test_lookups_number_every_level_and_hash_unseen_ones():
    levels = [f"shop {i}" for i in range(300)]
    frame = pd.DataFrame({"shop": levels + levels[:150] * 3 + [None], "size": np.arange(751.0) % 7})
    encoder = from_tree(to_tree(Encoder.fit(frame, lookups=True)), OwnCode())
    assert encoder.levels == (301, 0)
    assert sorted(set(encoder.transform(frame)[:, 0])) == list(range(301))
    assert "shop 299" not in repr(to_tree(encoder))
    new = pd.DataFrame({"shop": ["north", "south", "north", "shop 299"], "size": 1.0})
    with pytest.warns(PosterityWarning, match="not seen in training"):
        features = encoder.transform(new)
    assert features[0, 0] == features[2, 0] != features[1, 0]
    assert encoder.unseen(features).tolist() == [True, True, True, False]


@pytest.mark.filterwarnings("error")
def test_groups_are_categories_whose_new_levels_are_expected():
    frame = pd.DataFrame({"school": np.arange(40) // 4, "term": np.arange(40) ** 6})
    encoder = Encoder.fit(frame, lookups=True, groups=["school"], time="term")
    assert (encoder.levels, encoder.grouping, encoder.time) == ((10, 0), ("school",), "term")
    features = encoder.transform(pd.DataFrame({"school": 99, "term": [0, 10**9, 2 * 10**9]}))
    assert (features[:, 0] < 0).all()
    assert not encoder.unseen(features).any()
    assert np.diff(features[:, 1], 2) == pytest.approx(0, abs=1e-5)


def test_ordered_levels_keep_their_order():
    sizes = pd.Categorical(list("MMMSSL"), categories=["S", "M", "L"], ordered=True)
    assert Encoder.fit(pd.DataFrame({"size": sizes})).grid("size").tolist() == ["S", "M", "L"]


@pytest.mark.parametrize("lookups", [False, True])
def test_few_rows_encode_exactly_as_they_do_among_many(mixed, lookups):
    rows = np.arange(N)
    frame = mixed.assign(
        single=np.float32(0.1) * rows.astype(np.float32),
        count=pd.array([None, *rows[1:] ** 4], "Int64"),
        code=rows % 5,
        shop=pd.Categorical([f"s{i % 30 if i < 100 else i}" for i in rows]),
        wait=pd.to_timedelta(rows, "min"),
        fine=mixed["sold"].dt.as_unit("ns") + pd.Timedelta(999, "ns"),
        zoned=mixed["sold"].dt.tz_localize("Asia/Tokyo"),
    )
    for table in (frame, *(frame[[name]] for name in ("wait", "fine", "zoned"))):
        encoder = Encoder.fit(table, categorical=list({"code"} & set(table)), lookups=lookups)
        X = encoder.transform(table)
        for few in (slice(0, 1), slice(1, 2), slice(5, 25), slice(N - 1, N)):
            np.testing.assert_array_equal(encoder.transform(table[few]), X[few])


def test_one_row_is_refused_as_many_are(mixed, encoder):
    with pytest.raises(PosterityError, match="'size', row 3: the value is infinite"):
        encoder.transform(mixed[3:4].assign(size=-np.inf))
