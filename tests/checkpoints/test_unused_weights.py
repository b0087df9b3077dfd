import pytest
from helpers import INPUTS

from rulevec import RulevecError, load_model


def test_a_checkpoint_with_further_weights_is_refused_by_their_names():
    with pytest.raises(RulevecError, match=r"unused: \S*relative_position_bias_table;"):
        load_model(INPUTS / "wild/extra-weights.pt", device="cpu")
