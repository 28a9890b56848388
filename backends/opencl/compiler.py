"""Chooses each kernel's variant, by the tuner or else by the cost model, and builds it."""

from __future__ import annotations

from collections.abc import Sequence

from graphdsl.nodes import UnsupportedError

from .arena import Compiled
from .device import Device
from .kernel import Kernel, Variant
from .tuner import Tuner


def compile_kernels(device: Device, kernels: Sequence[Kernel], tuner: Tuner) -> list[Compiled]:
    choices = [[tuner.choice(device.identity, kernel) or kernel.variants[0], *kernel.variants] for kernel in kernels]
    sources = [kernel.source(variants[0]) for kernel, variants in zip(kernels, choices, strict=True)]
    programs = device.build(sources)
    compiled = []
    for kernel, (first, *others), source in zip(kernels, choices, sources, strict=True):
        attempt = Compiled.of(kernel, first, programs[source])
        # Only the compiler knows whether a variant's registers leave room for its work group.
        while not attempt.fits(device):
            if not others:
                raise UnsupportedError(f"no variant of the {kernel.file} kernel fits a work group of {device.name}")
            (attempt,) = compile_variants(device, kernel, [others.pop(0)])
        compiled.append(attempt)
    return compiled


def compile_variants(device: Device, kernel: Kernel, variants: Sequence[Variant]) -> list[Compiled]:
    sources = list(map(kernel.source, variants))
    programs = device.build(sources)
    return [Compiled.of(kernel, variant, programs[source]) for variant, source in zip(variants, sources, strict=True)]
