import pytest
import torch
from helpers import random_model
from hypothesis import settings

import rulevec

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def tiny():
    return random_model()


@pytest.fixture(scope="session")
def bundled():
    return rulevec.load_model(device="cpu")
