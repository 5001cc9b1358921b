import pytest
import torch

from hinctl import device
from hinctl.search import workers


@pytest.fixture
def card(monkeypatch):
    """Makes torch see a GPU, whose answers are the CPU's after `change`."""
    one_step = device._one_step

    def install(change):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(device, "_one_step", lambda name: (change if name == "cuda" else list)(one_step("cpu")))

    device._gpu_works.cache_clear()
    yield install
    device._gpu_works.cache_clear()


def no_kernel(results):
    raise RuntimeError("CUDA error: no kernel image is available\nand much more")


@pytest.mark.parametrize(
    ("change", "chosen", "reason"),
    [
        (list, "cuda", None),
        (no_kernel, "cpu", "no kernel image"),
        (lambda found: [-one for one in found], "cpu", "close"),
    ],
)
def test_auto_takes_only_a_gpu_that_answers_as_the_cpu_does(card, caplog, change, chosen, reason):
    card(change)
    assert device.choose_device("auto").type == chosen
    assert reason in caplog.text if reason else not caplog.text


def test_workers_share_a_gpu_as_far_as_it_has_room(shop_task, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(workers, "WORKER_BYTES", 1)
    counts = []
    for gigabytes in (1, 5, 80):
        monkeypatch.setattr(workers, "total_bytes", lambda _, size=gigabytes: size << 30)
        counts.append(workers.LocalWorkers(shop_task, torch.device("cuda")).count)
    assert counts == [1, 2, 4]
