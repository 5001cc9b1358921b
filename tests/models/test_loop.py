import math

import pytest
import torch

from hinctl import InputError
from hinctl.device import choose_device, computing
from hinctl.models.loop import Training, fit


def test_stops_early_and_restores_the_best_weights():
    model, history, losses = torch.nn.Linear(1, 1), [], iter([3, 1, 2, 2, 2, 0])

    def validate():
        history.append(model.bias.item())
        return next(losses)

    settings = Training(patience=3, validate_every=1)
    best_epoch, curve = fit(model, lambda: [model(torch.ones(1)).sum()], validate, settings)
    assert (best_epoch, curve) == (2, [(1, 3), (2, 1), (3, 2), (4, 2), (5, 2)])
    assert model.bias.item() == history[1] != history[-1]


def test_divergence_is_an_error_and_not_a_model():
    model = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="diverged"):
        fit(model, lambda: [model(torch.ones(1)).sum()], lambda: math.nan, Training(epochs=2))


@pytest.mark.parametrize(("name", "problem"), [("gpu", "is not known"), ("cuda:99", "GPUs here")])
def test_unusable_devices(name, problem):
    with pytest.raises(InputError, match=problem):
        choose_device(name)


def test_a_caller_keeps_its_threads_and_random_state():
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    with computing("cpu", threads + 1):
        assert torch.get_num_threads() == threads + 1
        torch.manual_seed(123)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_averaging_keeps_the_mean_and_trains_the_original():
    def trained(averaging):
        model, path = torch.nn.ParameterList([torch.zeros(())]), []
        settings = Training(lr=1, epochs=40, validate_every=1, averaging=averaging)
        fit(model, lambda: [path.append(model[0].item()) or -model[0]], lambda: -model[0].item(), settings)
        return path, model[0].item()

    (plain_path, last), (path, mean) = trained(0), trained(0.5)
    assert path == plain_path
    assert (last, mean) == pytest.approx((40, 39))
