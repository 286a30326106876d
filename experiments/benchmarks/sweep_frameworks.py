"""`sweep` against PyTorch and scikit-learn, on the named workloads with fewer runs and steps.

PyTorch is not a dependency: install it to run this module.
"""

import dataclasses
import itertools
import warnings
from functools import partial

import numpy as np
import torch
from sklearn import preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from torch.nn import functional

from experiments.benchmarks.harness import Case
from experiments.benchmarks.workloads import (
    CHECKPOINTS,
    NAMED,
    batch_order,
    scaled_by_hand,
    with_scalefx,
)


def _loss(task, params, x, y):
    for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = torch.relu(x @ w + b)
    outputs = x @ params[-2] + params[-1]
    if task == "classes":
        return functional.cross_entropy(outputs, y.long())
    if task == "binary":
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], y)
    return (outputs[:, 0] - y).square().mean()  # mse_loss fails under nested vmap


def _draw(work, seed):
    generator = torch.Generator().manual_seed(seed)
    return [
        (2 * torch.rand(shape, generator=generator) - 1) / inputs**0.5
        for inputs, outputs in itertools.pairwise([work.features, *work.hidden, work.outputs])
        for shape in [(inputs, outputs), (outputs,)]
    ]


def _train(work, loss, step, x, x_valid, seed):
    y, y_valid = (torch.from_numpy(targets) for _, targets in work.splits)
    order = batch_order(work, seed)
    curve = []
    for segment in range(CHECKPOINTS + 1):
        with torch.no_grad():
            curve.append(loss(x_valid, y_valid))
        for index in range(work.steps // CHECKPOINTS if segment < CHECKPOINTS else 0):
            rows = slice(None) if order is None else torch.from_numpy(order[segment, index])
            step(x[..., rows, :], y[rows])
    with torch.no_grad():
        return torch.stack(curve), loss(x, y)


def _optimizer(work, params, rate):
    kind = torch.optim.Adam if work.optimizer == "adam" else torch.optim.SGD
    return kind(params, lr=rate, fused=True)


def torch_loop(work):
    def run(splits, seed, rate):
        params = [leaf.requires_grad_() for leaf in _draw(work, seed)]
        optimizer, loss = _optimizer(work, params, rate), partial(_loss, work.task, params)

        def step(x, y):
            optimizer.zero_grad()
            loss(x, y).backward()
            optimizer.step()

        return _train(work, loss, step, *splits, seed)

    scaled = zip(*map(torch.from_numpy, scaled_by_hand(work)), strict=True)
    cells = itertools.product(scaled, range(work.grid[2]), work.rates.tolist())
    return [run(*cell) for cell in cells]


def torch_vmap(work):
    """Every run at once, by rate, scaler and seed. Only full-batch cases have several seeds."""
    scalers, rates, seeds = work.grid
    drawn = zip(*(_draw(work, seed) for seed in range(seeds)), strict=True)
    params = [torch.stack([torch.stack([torch.stack(leaf)] * scalers)] * rates) for leaf in drawn]
    losses = partial(_loss, work.task)
    for x_axis in (None, 0, None):
        losses = torch.func.vmap(losses, in_dims=(0, x_axis, None))

    # One optimiser steps them all, with a group of views for each rate.
    groups = [{"params": [], "lr": rate} for rate in work.rates.tolist()]
    for leaf in params:
        leaf.requires_grad_().grad = torch.zeros_like(leaf)
        for group, view, grad in zip(groups, leaf.detach(), leaf.grad, strict=True):
            view.grad = grad
            group["params"].append(view)
    optimizer = _optimizer(work, groups, 0.0)

    def step(x, y):
        fresh = torch.autograd.grad(losses(params, x, y).sum(), params)
        for leaf, grad in zip(params, fresh, strict=True):
            leaf.grad.copy_(grad)
        optimizer.step()

    splits = map(torch.from_numpy, scaled_by_hand(work))
    return _train(work, partial(losses, params), step, *splits, seed=0)


def grid_search(work):
    """As many whole epochs as fit in the steps, and no curves: less work than the others do."""
    batch_size = work.batch_size or work.rows
    epochs = work.steps // -(-work.rows // batch_size)
    network = (MLPRegressor if work.task == "regression" else MLPClassifier)(
        hidden_layer_sizes=work.hidden,
        solver=work.optimizer,
        momentum=0,
        alpha=0,
        batch_size=batch_size,
        shuffle=work.batch_size is not None,
        max_iter=epochs,
        n_iter_no_change=epochs,
    )
    choices = {
        "scaler": [preprocessing.StandardScaler(), "passthrough"],
        "network__learning_rate_init": work.rates,
        "network__random_state": range(work.grid[2]),
    }
    x, y = map(np.concatenate, zip(*work.splits, strict=True))
    split = [np.split(np.arange(len(x)), [work.rows])]
    pipeline = Pipeline([("scaler", "passthrough"), ("network", network)])
    with warnings.catch_warnings(action="ignore"):  # that a fixed budget has not converged
        search = GridSearchCV(pipeline, choices, cv=split, refit=False, n_jobs=-1).fit(x, y)
    return search.cv_results_["mean_test_score"]


def cases(rng):
    peers = {"torch.func.vmap": torch_vmap, "PyTorch loop": torch_loop, "GridSearchCV": grid_search}
    for name, named in NAMED.items():
        work = dataclasses.replace(named, grid=(2, 8, 1 if named.batch_size else 4), steps=300)
        jobs = {peer: partial(function, work) for peer, function in peers.items()}
        title = f"{name}, {' x '.join(map(str, work.grid))}, {work.steps} steps"
        yield Case(title, partial(with_scalefx, work), jobs)
