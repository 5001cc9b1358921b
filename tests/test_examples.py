import runpy

from tests.support import SHOP


def test_the_shop_is_what_its_generator_writes(tmp_path):
    runpy.run_path(str(SHOP / "generate.py"))["generate"](tmp_path)
    written = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert written == {file.name: file.read_bytes() for file in SHOP.glob("*.csv")}
