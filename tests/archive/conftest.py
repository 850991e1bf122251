import pytest

from tests.support.databases import SERVERS


@pytest.fixture(scope="session", params=SERVERS)
def server(request):
    with SERVERS[request.param]() as running:
        yield running
