import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from posterity._codec import Tagged
from posterity._errors import PosterityError
from posterity._io import storage
from posterity._io.storage import container

DTYPES = ["bool", "int8", "uint32", "int64", "float16", "float32", "float64", "U3"]
ARRAYS = hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
KEYS = st.text(max_size=4) | st.sampled_from(["array", "dict", "float", "object", "tuple", "tag"])
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS, inner, max_size=3)
        | st.dictionaries(KEYS, inner, max_size=2).map(lambda fields: Tagged("a", **fields))
    ),
    max_leaves=8,
)
TREE = {"weights": np.arange(6.0).reshape(2, 3), "name": "é", "floor": 0.25}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("container") / "m.posterity"


@pytest.fixture(scope="module")
def content(path):
    storage.write(path, TREE)
    return path.read_bytes()


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, Tagged):
        assert_same(vars(found), vars(expected))
    elif isinstance(expected, list | tuple):
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=expected.dtype.kind != "U")
    else:
        assert repr(found) == repr(expected)


@given(tree=TREES)
def test_any_tree_round_trips(path, tree):
    storage.write(path, tree)
    assert_same(storage.read(path), tree)


def test_views_and_numpy_scalars_keep_their_values(path):
    matrix = np.arange(6.0).reshape(2, 3)
    storage.write(path, (matrix.T, matrix[:, ::-2], matrix.astype(">f8"), np.float32(0.5)))
    assert_same(storage.read(path), (matrix.T, matrix[:, ::-2], matrix, 0.5))


@pytest.mark.parametrize("value", [print, {1: 2}, np.array([None]), np.array([1j])])
def test_what_cannot_be_saved_is_named(path, value):
    with pytest.raises(PosterityError, match=r"Cannot save tree\.bad"):
        storage.write(path, {"bad": value})


def test_every_truncation_is_refused(path, content):
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(PosterityError, match=r"damaged|not a posterity file"):
            storage.read(path)


@pytest.mark.parametrize("mask", [0x01, 0x80])
def test_every_altered_byte_is_refused(path, content, mask):
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ mask]) + content[at + 1 :])
        with pytest.raises(PosterityError):
            storage.read(path)


@given(noise=st.binary(max_size=40), at=st.integers(0, 500))
def test_a_spliced_file_is_refused_or_still_right(path, content, noise, at):
    path.write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        tree = storage.read(path)
    except PosterityError:
        return
    assert_same(tree, TREE)


@given(
    description=st.recursive(
        st.none() | st.integers(-1, 2) | st.sampled_from(["0", "nan"]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["array", "dict", "float", "strings", "object"]), inner
            )
        ),
    )
)
def test_a_malformed_tree_with_a_right_checksum_raises_only_our_error(path, description):
    metadata = {"format": "posterity", "version": "1", "tree": json.dumps([description, {}])}
    metadata["sha256"] = container._checksum(metadata, {})
    path.write_bytes(safetensors.numpy.save({}, metadata=metadata))
    with pytest.raises(PosterityError, match="not valid"):
        storage.read(path)


@pytest.mark.parametrize(
    "foreign",
    [pickle.dumps(TREE), b"age,strength\n1,2\n", safetensors.numpy.save({"w": np.ones(2)})],
    ids=["pickle", "csv", "safetensors"],
)
def test_foreign_files_are_refused(path, foreign):
    path.write_bytes(foreign)
    with pytest.raises(PosterityError, match="not a posterity file"):
        storage.read(path)


def test_a_newer_file_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        storage.write(path, TREE)
    with pytest.raises(PosterityError, match="Upgrade posterity"):
        storage.read(path)


def test_an_older_file_still_opens(path, monkeypatch):
    storage.write(path, TREE)
    monkeypatch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
    assert_same(storage.read(path), TREE)


def test_a_header_too_large_to_read_is_not_written(path, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 150)
    with pytest.raises(PosterityError, match="header would exceed"):
        storage.write(path, TREE)
