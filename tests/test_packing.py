import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines import examples as examples_module
from data_pipelines.examples import Examples
from data_pipelines.feeds import Feed
from data_pipelines.packing import positions_in
from data_pipelines.planning import Layout
from data_pipelines.threads import prefetch

DOCUMENTS = st.lists(
    st.lists(st.integers(0, 12) | st.just(90), min_size=1, max_size=8), min_size=1, max_size=25
)
KINDS = st.sampled_from(["flat", "rows", "columns"])


def examples_of(documents, packing):
    """Every word and unit has a value that tells where it came from."""
    return Examples(
        (
            {
                "word_value": 10_000 * number + np.arange(sum(lengths)),
                "word_unit": np.repeat(np.arange(len(lengths)), lengths),
                "word_position": positions_in(lengths),
                "unit_value": 10_000 * number + np.arange(len(lengths)),
            }
            for number, lengths in enumerate(documents)
        ),
        packing,
    )


def random_documents(count):
    random = np.random.default_rng(0)
    return [1 + random.poisson(random.gamma(2.5, 2, 2 + random.poisson(13))) for _ in range(count)]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(DOCUMENTS, KINDS, KINDS, st.integers(1, 6), st.integers(1, 4))
def test_packing_keeps_every_item_once_in_order_with_its_references(documents, words, units, size, devices):
    examples = examples_of(documents, {"word": words, "unit": units})
    plan = list(Layout.fit(examples, size).plan(examples, devices, shuffle=(0,)))
    assert sorted(index for one in plan for shard in one.shards for index in shard) == list(
        range(len(documents))
    )
    for planned, batches in zip(plan, Feed(examples).batches(plan), strict=True):
        for device, shard in enumerate(planned.shards):
            batch = {key: array[device] for key, array in batches.items()}
            assert (batch["word_value"] >= 0).sum() == sum(sum(documents[index]) for index in shard)
            owners = batch["unit_value"].ravel()[batch["word_unit"]]
            unpacked = examples.place(shard, planned.shape).unpack(batch | {"word_owner": owners})
            for index, found in zip(shard, unpacked, strict=True):
                assert found["word_value"].tolist() == examples[index]["word_value"].tolist()
                assert (
                    found["word_owner"].tolist() == (10_000 * index + examples[index]["word_unit"]).tolist()
                )
            lanes = {
                key: np.atleast_2d(array.T if words == "columns" else array) for key, array in batch.items()
            }
            continues = lanes["word_position"] > 0
            assert not continues[:, 0].any()
            assert (np.diff(lanes["word_value"]) == 1)[continues[:, 1:]].all()


def test_batches_are_nearly_full_of_one_shape_and_the_same_on_any_devices():
    examples = examples_of(random_documents(1500), {"word": "columns", "unit": "columns"})
    layout = Layout.fit(examples, 32)
    one, four = (list(layout.plan(examples, devices, shuffle=(0, 1))) for devices in (1, 4))
    assert len({str(planned.shape) for planned in one}) == 1
    assert examples.lengths["word"].sum() / (len(one) * np.prod(one[0].shape["word"])) > 0.93
    assert len(examples) / len(one) == pytest.approx(32, abs=2)
    assert [sorted(p.shards[0]) for p in one] == [
        sorted(i for shard in p.shards for i in shard) for p in four
    ]
    assert one != list(layout.plan(examples, shuffle=(0, 2)))


@pytest.mark.parametrize("own_shards", [slice(None), slice(2, 4)])
def test_the_two_feeds_give_the_same_batches(own_shards, monkeypatch):
    pytest.importorskip("tensorflow")
    monkeypatch.setattr(examples_module, "_BLOCK_EXAMPLES", 16)
    examples = examples_of(random_documents(50), {"word": "columns", "unit": "flat"})
    assert len(examples.blocks) == 4
    plan = list(Layout.fit(examples, 4).plan(examples, 4, shuffle=(3,)))[1:]
    tfdata, plain = (list(Feed(examples, kind, own_shards).batches(plan)) for kind in ("tfdata", "numpy"))
    assert len(plain) == len(plan)
    np.testing.assert_equal(tfdata, plain)


def test_prefetch_keeps_order_and_passes_errors_on():
    assert list(prefetch(range(10))) == list(range(10))
    with pytest.raises(ZeroDivisionError):
        list(prefetch(1 / number for number in (2, 1, 0)))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(DOCUMENTS, KINDS, st.integers(1, 3), st.sampled_from([1, 2, 4]))
def test_an_enlarged_plan_holds_every_example_once(documents, words, devices, factor):
    examples = examples_of(documents, {"word": words, "unit": "flat"})
    plan = Layout.fit(examples, 2).plan_enlarged(examples, devices, factor)
    packed = [batch["unit_value"].ravel() for batch in Feed(examples).batches(plan)]
    expected = np.concatenate([examples[index]["unit_value"] for index in range(len(examples))])
    assert sorted(value for value in np.concatenate(packed) if value >= 0) == expected.tolist()


@pytest.mark.parametrize(("count", "sizes"), [(18, [8, 8, 2]), (20, [8, 8, 2, 2]), (22, [8, 8, 6])])
def test_a_small_remainder_goes_in_usual_batches(count, sizes):
    examples = examples_of([[4]] * count, {"word": "flat", "unit": "flat"})
    plan = Layout.fit(examples, 2).plan_enlarged(examples, 1, 4)
    assert [planned.size for planned in plan] == sizes
    assert [planned.shape["word"][0] for planned in plan] == [8 if size == 2 else 32 for size in sizes]
