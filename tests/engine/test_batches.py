import pytest
from hypothesis import given, strategies as st
from strategies import grids

import rulevec
from rulevec.engine.batches import micro_batches
from rulevec.model.backend import Backend
from rulevec.model.canvas import BACKGROUND, place
from rulevec.model.packing import needed_tokens, padded_pack
from rulevec.model.vit import Architecture
from rulevec.seeds import stream
from rulevec.ttt.methods import Fitter

PADDED = Backend(attention="flash")


@given(
    st.lists(st.tuples(grids(), grids()), min_size=1, max_size=30),
    st.sampled_from([1, 2, 4, 8]),
    st.sampled_from([None, 1, 100, 3000]),
    st.booleans(),
)
def test_padding_fills_a_capacity_exactly_and_loses_no_sample(pairs, patch, budget, snug):
    config = Architecture(canvas=8, patch=patch, width=4, depth=1, heads=1, mlp=1)
    samples = [place(x, y, 0, stream(0), 8, 0) for x, y in pairs]
    batches = list(micro_batches([samples], config, PADDED, budget, snug=snug))
    assert [sample for batch in batches for sample in batch.samples] == samples
    for batch in batches:
        inputs, targets = batch.canvases(8)
        masks = needed_tokens(inputs, targets != BACKGROUND, patch)
        pack = padded_pack(*masks, 8, patch, batch["blank"], batch.capacity.tokens)
        assert len(batch.table) == batch.capacity.samples
        assert pack.every.offsets[-1] == pack.keys.offsets[-1] == batch.capacity.tokens
        assert pack.every.offsets.diff().max() <= config.slots
        assert pack.every.samples[-1] >= len(batch.samples)


@pytest.mark.parametrize("budget", [2048, 32768])
def test_the_batches_of_100_tasks_have_at_most_8_shapes(bundled, budget):
    fitter, shapes = Fitter.of(bundled, "standard"), set()
    rows, everyone = dict(enumerate(range(6))), []
    for task in rulevec.load_tasks("arc1/train")[::4]:
        stream_of_task = fitter.unfitted(task).batches(rows, stream(0), 12, 0)
        batches = [next(stream_of_task) for _ in range(5)]
        everyone.append(batches[0])
        for step in (batches[:1], batches, everyone):
            shapes |= {
                b.capacity for b in micro_batches(step, bundled.backbone.config, PADDED, budget)
            }
    assert 4 <= len(shapes) <= 8
