"""Rounds a layer's weights so that their errors cancel on the inputs that it usually gets."""

from __future__ import annotations

import math

import numpy as np

from graphdsl.nodes import Array, Convolution
from graphdsl.operator_traits import by_group

from .plan import Step

_PATCHES_PER_SAMPLE = 512
_DEEPEST_FILTER = 640  # the covariance costs the square of the depth, and deeper filters average their errors out
_DAMPING = 0.01


class InputMoments:
    """The mean and covariance of the patches that a layer's filters multiply, for each group."""

    def __init__(self, step: Step) -> None:
        self._node, self._shape = step.node, step.inputs[1].shape
        groups, _, channels, taps = by_group(step.node, np.asarray(step.inputs[1].value)).shape
        depth = channels * taps
        self._count, self._sums = 0, np.zeros((groups, depth))
        self._products = np.zeros((groups, depth, depth)) if depth <= _DEEPEST_FILTER else None
        self._random = np.random.default_rng(0)

    def add(self, x: Array) -> None:
        patches = self._patches(x)
        patches = patches.reshape(len(patches), *self._sums.shape).transpose(1, 2, 0).astype(np.float64, order="C")
        self._count += patches.shape[-1]
        self._sums += patches.sum(-1)
        if self._products is not None:
            self._products += patches @ patches.mT

    def _patches(self, x: Array) -> Array:
        if not isinstance(self._node, Convolution):
            return np.asarray(x[self._places(x.shape[:-1])].reshape(-1, x.shape[-1]))
        window = self._node.window(x.shape, self._shape)
        images, rows, columns = self._places((len(x), *window.output))
        patches = np.zeros((len(images), x.shape[1], *window.kernel), x.dtype)
        for ky, kx, values in window.taps(x, fill=0):
            patches[..., ky, kx] = values[images, :, rows, columns]
        return patches

    def _places(self, shape: tuple[int, ...]) -> tuple[Array, ...]:
        size = math.prod(shape)
        chosen = self._random.choice(size, min(size, _PATCHES_PER_SAMPLE), replace=False)
        return np.unravel_index(chosen, shape) if shape else ()

    def round(self, steps: Array) -> tuple[Array, Array]:
        """int8 codes for weights that are given in steps, and the mean error that they leave in each filter's sum."""
        exact = steps.reshape(len(self._sums), -1, self._sums.shape[1])
        means = self._sums / max(self._count, 1)
        codes = np.rint(exact)
        if self._products is not None and self._count:
            covariance = self._products / self._count - means[:, :, None] * means[:, None]
            codes = _round_in_turn(exact, _damped(covariance, means, self._count))
        return codes.astype(np.int8).reshape(steps.shape), np.ravel((codes - exact) @ means[:, :, None])


def _damped(covariance: Array, means: Array, count: int) -> Array:
    """The fewer patches there were, the less their correlations are trusted."""
    depth = covariance.shape[-1]
    variances = covariance.diagonal(0, 1, 2).clip(0)
    level = np.mean(variances + 1e-6 * means**2, 1, keepdims=True)  # covers the cancellation of a large mean
    extra = variances * depth / count + _DAMPING * np.where(level > 0, level, 1)
    return np.asarray(covariance + extra[:, :, None] * np.eye(depth))


def _round_in_turn(exact: Array, covariance: Array) -> Array:
    """From the last weight to the first, each one makes up by least squares for the errors of those after it."""
    factor = np.linalg.cholesky(covariance)
    feedback = np.ascontiguousarray((factor / factor.diagonal(0, 1, 2)[:, None]).mT)
    errors = np.zeros_like(exact)
    for i in reversed(range(exact.shape[-1])):
        target = exact[..., i] - (errors[..., i + 1 :] @ feedback[:, i, i + 1 :, None])[..., 0]
        errors[..., i] = np.rint(target).clip(-127, 127) - exact[..., i]
    return np.asarray(np.rint(exact + errors))
