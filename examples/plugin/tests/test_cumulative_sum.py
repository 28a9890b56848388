import numpy as np
import pytest
from graphdsl_example import CumulativeSum

from graphdsl import *
from graphdsl.testing import assert_close, assert_matches_reference


def test_known_values(target):
    network = (Stream() << InputLayer((4,)) << CumulativeSum()).finalize(target)
    assert_close(network(np.float32([1, 2, 3, 4])), [1, 3, 6, 10])


@pytest.mark.parametrize("axis", [1, -1])
def test_it_runs_between_built_in_layers(target, axis):
    stream = Stream(weights=RandomWeights()) << InputLayer((2, 3, 9, 7))
    assert_matches_reference(stream << ConvolutionLayer(5, 3) << CumulativeSum(axis) << SoftmaxLayer(), target)


def test_the_cpu_has_a_function_for_it():
    assert all((Stream() << InputLayer((4,)) << CumulativeSum()).validate("cpu"))


def test_a_bad_axis_is_refused():
    with pytest.raises(GraphError, match="axis 1 is out of range"):
        Stream() << InputLayer((4,)) << CumulativeSum(1)
