"""Drawings of graphs, by Graphviz."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from typing import Any

from graphdsl.backends.files import as_path, save
from graphdsl.nodes import (
    Apply,
    Constant,
    Elementwise,
    Fused,
    Graph,
    GraphError,
    Input,
    Node,
    Output,
    Program,
    UnsupportedError,
    checks,
)

from .tables import kind_of, printable

_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
_LONGEST_LINE = 60
_ENDS, _WEIGHTED, _MOVING, _OTHER = "#d5ecd4", "#cfe0f5", "#eeeeee", "#fbe8c8"


class Picture:
    """Graphs side by side, under their titles. A notebook shows it; elsewhere, `save` it."""

    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        try:
            import graphviz
        except ImportError:
            raise UnsupportedError("drawing needs the graphviz package: install the `pictures` extra") from None
        font = {"fontname": "Helvetica", "fontsize": "10"}
        boxes = {"shape": "box", "style": "rounded,filled", "color": "#666666", "height": "0.3"}
        self._drawing = graphviz.Digraph(
            "graph", graph_attr={**font, "ranksep": "0.25"}, node_attr=font | boxes, edge_attr={**font, "fontsize": "8"}
        )
        for index, (title, graph) in enumerate(graphs.items()):
            with self._drawing.subgraph(name=f"cluster{index}") as cluster:
                cluster.attr(label=_label(title), color="#bbbbbb")
                _draw(graph, cluster, f"n{index}_")

    @property
    def dot(self) -> str:
        return str(self._drawing.source)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format that the suffix names: .svg, .png, .pdf, or .dot, which needs no Graphviz program."""
        suffix = checks.choice("a picture's suffix", as_path(path).suffix.lower(), _FORMATS)
        save(path, self.dot.encode() if suffix in (".dot", ".gv") else self._render(suffix[1:]))

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def _render(self, kind: str) -> bytes:
        import graphviz

        try:
            return bytes(self._drawing.pipe(format=kind, quiet=True))
        except graphviz.ExecutableNotFound:
            raise UnsupportedError("drawing needs Graphviz's `dot` program: apt install graphviz") from None
        except graphviz.CalledProcessError as error:
            raise GraphError(f"Graphviz could not draw the graph: {error}") from None


def _draw(graph: Graph, drawing: Any, prefix: str) -> None:
    """Constants are left out: they would double the boxes."""
    ids = {node: f"{prefix}{index}" for index, node in enumerate(graph.in_order()) if not isinstance(node, Constant)}
    for node, node_id in ids.items():
        weights = [x for x in graph.inputs(node) if x.value is not None]
        colour = _WEIGHTED if weights else _OTHER
        colour = _ENDS if isinstance(node, Input | Output) else _MOVING if node.moves_data else colour
        drawing.node(node_id, _label(node.name, *_describe(node)), fillcolor=colour)
        for x in graph.inputs(node):
            if x.node in ids:
                drawing.edge(ids[x.node], node_id, _label(f" {x.info}"))


def _describe(node: Node) -> list[str]:
    if isinstance(node, Fused):
        before, after = (
            f"{w} {_formula(p)}" if p else "" for w, p in (("first", node.prologue), ("then", node.epilogue))
        )
        return [before, *_describe(node.core), after]
    return [_formula(node.program) if isinstance(node, Elementwise) else kind_of(node)]


def _formula(program: Program) -> str:
    """A long program only by its operations: written out, its shared terms would multiply."""
    operations = [term.operation for term in program.terms if isinstance(term, Apply)]
    return str(program) if len(operations) <= 3 else ", ".join(operations)


def _label(*lines: str) -> str:
    """Graphviz's HTML-like form, in which escaped text has no further meaning. A backslash has, unless doubled."""
    shortened = [line if len(line) <= _LONGEST_LINE else f"{line[:30]}…{line[-29:]}" for line in lines if line]
    return "<" + ("<br/>".join(html.escape(printable(line)).replace("\\", "\\\\") for line in shortened) or " ") + ">"
