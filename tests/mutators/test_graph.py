"""The graph's own methods, as mutators use them."""

from support import build

from graphdsl.nodes import Permute, Softmax, specialise


def test_one_description_added_twice_gives_two_nodes():
    graph = specialise(build((2, 2)).finished_graph())
    (x,), description = graph.input_tensors.values(), Softmax(-1)
    first = graph.add(description, x)
    second = graph.add(description, first)
    assert (graph.inputs(first.node), graph.inputs(second.node)) == ((x,), (first,))


def test_an_edit_through_networkx_is_seen():
    graph = specialise(build((2, 2), Permute((1, 0))).finished_graph())
    source, permute, output = graph.in_order()
    assert graph.inputs(output) == graph.outputs(permute)
    graph.remove_edge(permute, output)
    graph.add_edge(source, output, 0, port=0)
    assert graph.inputs(output) == graph.outputs(source)
