import pytest

from system.monitor.situations import PATIENT


@pytest.fixture
def server(serve):
    return serve(settings=PATIENT)
