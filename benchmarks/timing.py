"""Timing a teacher's epoch beside other programs for the same function."""

import time
from statistics import median

import torch

from hinctl.models.loop import optimiser_for, train_epoch

WARM_UP = 2


def epoch_seconds(task, ours, peers, epochs):
    """The median time of each, ours first. They are checked to give the same logits, and take turns."""
    rows, classes = task.train.rows, torch.tensor(task.train.labels, device=ours.device).float()
    contenders = [(ours.eval(), ours.view(task.graph, rows)), *((peer.eval(), torch.tensor(rows)) for peer in peers)]
    with torch.no_grad():
        for model, view in contenders[1:]:
            torch.testing.assert_close(model(view), ours(contenders[0][1]), atol=1e-3, rtol=1e-3)
    loss = task.training_loss
    optimisers = [optimiser_for(model, ours.settings) for model, _ in contenders]
    times = [[] for _ in contenders]
    for _ in range(WARM_UP + epochs):
        for (model, view), optimiser, of_model in zip(contenders, optimisers, times, strict=True):
            started = time.perf_counter()
            train_epoch(model, optimiser, lambda model=model, view=view: [loss(model(view), classes)])
            if classes.is_cuda:
                torch.cuda.synchronize(classes.device)
            of_model.append(time.perf_counter() - started)
    return [median(of_model[WARM_UP:]) for of_model in times]
