import shutil

import pytest
from hypothesis import settings

import hinctl
from hinctl.tasks import load_task
from tests.support import DATA, SHOP, Compiled, InlineWorkers

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=20)
settings.load_profile("seeded")


@pytest.fixture
def build(tmp_path):
    """Compile a schema and tables, each given as text."""
    return lambda schema, **tables: Compiled(tmp_path, schema, tables)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"real data is not in {DATA}; set HINCTL_DATA")
    return DATA


@pytest.fixture(scope="session")
def shop_hin(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "atomic.hin"
    hinctl.atomize(SHOP, output=path)
    return path


@pytest.fixture(scope="session")
def shop_task(shop_hin):
    return load_task(shop_hin)


@pytest.fixture(scope="session")
def shop(shop_task):
    return shop_task.graph


@pytest.fixture
def inline(monkeypatch):
    """Searches start no processes."""
    monkeypatch.setattr("hinctl.verbs.refine.LocalWorkers", InlineWorkers)


@pytest.fixture
def in_shop(shop_hin, tmp_path, monkeypatch):
    """The working folder holds the shop's atomic.hin and nothing else."""
    shutil.copy(shop_hin, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
