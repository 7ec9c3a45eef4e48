import gc

import pytest

from certify.garbage import collector_paused


def test_the_collector_resumes_after_the_outermost_block_even_on_an_error():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            assert not gc.isenabled()
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
