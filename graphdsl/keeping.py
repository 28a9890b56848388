"""Makes outputs of intermediate tensors."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from graphdsl.nodes import Constant, Graph, GraphError, Output, Tensor


def keep_results(graph: Graph, names: Sequence[str], layer_ends: Sequence[Tensor]) -> None:
    """Add an output for each of these layers: under its name or, if it has several results, `name:0` and so on."""
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise GraphError(f"keep must be a list of layer names, got {names!r:.80}")
    for name in dict.fromkeys(names):
        results, outputs = _results_of(graph, name, set(layer_ends)), graph.output_tensors
        for index, tensor in enumerate(results):
            key = name if len(results) == 1 else f"{name}:{index}"
            if key not in outputs:
                graph.add_all(Output(name=key), tensor)
            elif outputs[key] is not tensor:
                raise GraphError(f"cannot keep the layer {name!r}: another output is called {key!r}")


def _results_of(graph: Graph, name: str, layer_ends: Collection[Tensor]) -> list[Tensor]:
    """A layer may be several nodes. Its results are the tensors that it ended in, and any others that leave them."""
    layers = [node for node in graph if not isinstance(node, Constant | Output)]
    made = (tensor for node in layers if node.name == name for tensor in graph.outputs(node))
    results = [tensor for tensor in made if tensor in layer_ends or _leaves_its_layer(graph, tensor)]
    if not results and name not in graph.output_tensors:
        nearest = get_close_matches(name, {node.name for node in layers}, cutoff=0)
        raise GraphError(f"no layer is called {name!r}; the nearest names are {nearest}")
    return results


def _leaves_its_layer(graph: Graph, tensor: Tensor) -> bool:
    readers = [reader for reader, _ in graph.readers(tensor)]
    return not readers or any(reader.name != tensor.node.name or isinstance(reader, Output) for reader in readers)
