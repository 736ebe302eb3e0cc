import pytest

pytest.importorskip("torch", reason="torch is not installed: ./dev test does that, given a network")


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(0)
