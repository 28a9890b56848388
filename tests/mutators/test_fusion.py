"""Elementwise chains, epilogues, prologues, and the functions recognised from their parts."""

import math

import numpy as np
import pytest
from mutator_support import by, kinds, start, values

from graphdsl import *
from graphdsl.mutators import DEFAULT_MUTATORS, fuse_prologues
from graphdsl.mutators.chains import fuse_elementwise_chains
from graphdsl.mutators.epilogues import fuse_epilogues
from graphdsl.mutators.formula import MAX_OPERANDS, MAX_TERMS
from graphdsl.mutators.layer_norm import recognize_layer_norm
from graphdsl.mutators.programs import simplify_programs
from graphdsl.nodes import Convolution, Elementwise, Fused, Normalize, Operand, Pool, Reduce
from graphdsl.testing import assert_does_not_fire, assert_fires, assert_matches_reference, operators

RELU, SIGMOID, ERF = (ActivationLayer(name) for name in ("relu", "sigmoid", "erf"))
SPECIAL = np.array([np.nan, np.inf, -np.inf, -7, -3, -1, -0.0, 0, 0.5, 2, 3, 7], np.float32)
ANY_PROLOGUE = fuse_prologues(lambda node, inputs: True)


def optimised(stream, inputs=None):
    return operators(assert_matches_reference(stream, "reference", inputs).graph)


@pytest.mark.parametrize(
    ("layers", "program"),
    [
        (by(SIGMOID, "mul"), "silu(x0)"),
        (EltwiseLayer(SIGMOID, IdentityLayer(), "mul"), "silu(x0)"),
        (by(2, "mul") << by(SIGMOID, "mul"), "silu(mul(x0, 2.0))"),
        (by(ActivationLayer("hard_sigmoid", 1 / 6), "mul"), "hard_swish(x0)"),
        (by(by(3, "add") << ActivationLayer("relu6"), "mul") << by(6, "div"), "hard_swish(x0)"),
        (by(by(3, "add") << ActivationLayer("relu6") << by(1 / 6, "mul"), "mul"), "hard_swish(x0)"),
        (by(by(math.sqrt(2), "div") << ERF << by(1, "add"), "mul") << by(0.5, "mul"), "gelu(x0)"),
        (EltwiseLayer(by(0.5, "mul"), by(math.sqrt(0.5), "mul") << ERF << by(1, "add"), "mul"), "gelu(x0)"),
        (by(0, "max") << by(6, "min"), "clamp(x0, 0.0, 6.0)"),
        (EltwiseLayer(1, IdentityLayer(), "min") << RELU << RELU, "clamp(x0, 0.0, 1.0)"),
        (by(2, "max") << by(1, "min"), "clamp(x0, 1.0, 1.0)"),
        (by(np.nan, "max"), "max(x0, nan)"),
        (by(ActivationLayer("hard_sigmoid", 0.25), "mul"), "mul(x0, clamp(multiply_add(x0, 0.25, 0.5), 0.0, 1.0))"),
        (by(by(2, "mul") << SIGMOID, "mul"), "mul(x0, sigmoid(mul(x0, 2.0)))"),
        (by(ERF << by(1, "add"), "mul") << by(0.5, "mul"), "mul(mul(x0, add(erf(x0), 1.0)), 0.5)"),
    ],
)
def test_a_chain_becomes_one_plain_program(layers, program):
    (node,) = optimised(start(SPECIAL.shape) << layers, SPECIAL)
    assert str(node.program) == program


def test_the_gate_of_another_tensor_is_not_silu():
    stream = start()
    (node,) = optimised(stream << by(SubStream(stream) << InputLayer(stream.shape) << SIGMOID, "mul"))
    assert "silu" not in str(node.program)


def test_an_operand_that_only_shapes_the_result_stays():
    assert_does_not_fire(simplify_programs, start((3,)) << by(np.ones((1, 1)), "add"), reason="shape")
    stream = start((3,)) << NodeLayer(Elementwise(Operand(1) * 2), values(2, 1), IdentityLayer())
    assert_does_not_fire(simplify_programs, stream, reason="shape")


@pytest.mark.parametrize("layer", [ActivationLayer("tanh"), ActivationLayer("square"), by(values(7), "add")])
def test_programs_stay_bounded(layer):
    stream = start() << ConvolutionLayer(4, 1) << SIGMOID << [layer] * 60
    programs = [node.epilogue if isinstance(node, Fused) else node.program for node in optimised(stream)]
    assert 1 < len(programs) <= 60 // (MAX_OPERANDS - 1)
    assert all(len(p.terms) <= MAX_TERMS and p.arity <= MAX_OPERANDS and len(str(p)) < 5000 for p in programs)


@pytest.mark.parametrize("options", [{}, {"quantization": QuantizationInfo(0.5)}])
def test_integers_saturate_at_every_node(options):
    stream = start(dtype="int8", **options) << by(50, "add") << by(50, "sub")
    assert_does_not_fire(fuse_elementwise_chains, stream, reason="quantised" if options else "not float32")


@pytest.mark.parametrize("order", [1, -1])
def test_a_residual_block_ends_in_an_epilogue(order):
    branch = ConvolutionLayer(4, 3, padding=1) << BatchNormalizationLayer()
    (node,) = optimised(start() << EltwiseLayer(*[branch, IdentityLayer()][::order], "add") << RELU)
    assert (type(node.core), str(node.epilogue)) == (Convolution, "clamp(add(x0, x1), 0.0, inf)")


def test_an_epilogue_keeps_the_order_of_a_subtraction():
    (node,) = optimised(start() << by(ConvolutionLayer(4, 1), "sub"))
    assert str(node.epilogue) == "sub(x1, x0)"


@pytest.mark.parametrize("core", [DepthwiseConvolutionLayer(3), FullyConnectedLayer(7, flatten=False), Normalize()])
def test_an_epilogue_grows_node_by_node(core):
    stream = start() << core << RELU
    assert kinds(assert_fires(fuse_epilogues, stream << by(values(stream.shape[-1]), "mul"), times=2)) == [Fused]


def test_an_epilogue_cannot_enlarge_its_tensor():
    assert_does_not_fire(fuse_epilogues, start() << by(ConvolutionLayer(1, 1), "add"), reason="larger shape")


def squeeze_and_excite(order=1):
    gate = PoolingLayer("avg") << ConvolutionLayer(4, 1) << SIGMOID
    return EltwiseLayer(*[IdentityLayer(), gate][::order], "mul")


def test_a_small_gate_is_computed_once():
    pool, gate, product = optimised(start() << squeeze_and_excite())
    assert (type(pool), str(gate.epilogue), str(product.program)) == (Pool, "sigmoid(x0)", "mul(x0, x1)")


@pytest.mark.parametrize(
    ("layers", "prologue"),
    [
        (squeeze_and_excite(1), "mul(x0, x1)"),
        (squeeze_and_excite(-1), "mul(x0, x1)"),
        (BatchNormalizationLayer() << RELU, "clamp(multiply_add(x0, x1, x2), 0.0, inf)"),
    ],
)
def test_a_prologue_joins_the_convolution_that_reads_it(layers, prologue):
    stream = start() << by(layers << ConvolutionLayer(4, 3, padding=1), "add")
    graph = assert_fires(ANY_PROLOGUE, stream, times=1, after=DEFAULT_MUTATORS)
    node = operators(graph)[-1]
    assert (str(node.prologue), str(node.epilogue)) == (prologue, "add(x0, x1)")


def test_a_prologue_needs_a_target_that_supports_it():
    only_pointwise = fuse_prologues(lambda node, inputs: inputs[1].shape[2:] == (1, 1))
    assert_fires(only_pointwise, start() << RELU << ConvolutionLayer(2, 1))
    assert_does_not_fire(only_pointwise, start() << RELU << ConvolutionLayer(2, 3), reason="no function")


def test_a_result_that_the_epilogue_reads_is_no_prologue():
    stream = start() << RELU << by(ConvolutionLayer(4, 1), "add")
    assert_does_not_fire(ANY_PROLOGUE, stream, after=DEFAULT_MUTATORS, reason="another input")


def layer_norm(axes=(-1,), variance_axes=None, root="sqrt", inverted=False):
    variance = ActivationLayer("square") << Reduce("mean", variance_axes or axes)
    spread = variance << by(1e-3, "add") << ActivationLayer(root)
    scaled = by(spread << EltwiseLayer(1, IdentityLayer(), "div"), "mul") if inverted else by(spread, "div")
    return by(Reduce("mean", axes), "sub") << scaled


@pytest.mark.parametrize("options", [{}, {"axes": (1,)}, {"inverted": True}])
def test_layer_norm_becomes_one_node(options):
    (node,) = optimised(start() << layer_norm(**options) << by(values(7), "mul") << by(values(7) + 1, "add"))
    assert (type(node.core), str(node.epilogue)) == (Normalize, "add(mul(x0, x1), x2)")


def test_layer_norm_over_adjacent_axes_is_recognised():
    graph = assert_fires(recognize_layer_norm, start() << layer_norm((2, 3)), after=[simplify_programs])
    assert Reduce not in kinds(graph)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"variance_axes": (2,)}, "different axes"), ({"root": "abs"}, "divisor"), ({"axes": (1, 3)}, "not adjacent")],
)
def test_what_only_resembles_layer_norm_stays(options, reason):
    stream = start() << layer_norm(**options)
    assert_does_not_fire(recognize_layer_norm, stream, after=[simplify_programs], reason=reason)
