import pytest
from pinned_interface import broken_in


@pytest.mark.parametrize("module", ["batchfit.lightning", "batchfit.transformers"])
def test_what_was_released_is_still_there(module):
    assert broken_in(module) == []
