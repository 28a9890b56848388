"""The "reference" target: every node's NumPy definition, as it stands."""

from graphdsl.nodes import Graph, evaluate

from .backend import Backend, Executable


class ReferenceBackend(Backend):
    @classmethod
    def targets(cls) -> list[str]:
        return ["reference"]

    def compile(self, graph: Graph) -> Executable:
        own = graph.copy()
        names = list(own.input_tensors)
        return lambda arrays: list(evaluate(own, dict(zip(names, arrays, strict=True))).values())
