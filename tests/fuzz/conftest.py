import pytest

from tests.fuzz.targets import running_gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with running_gateway(tmp_path_factory.mktemp("fuzz")) as gateway:
        yield gateway
