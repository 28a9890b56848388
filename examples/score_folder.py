"""Classifies every photo in a folder on a Dask cluster, and writes a CSV file."""

import csv
import io
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, LocalCluster

from graphdsl import GraphError, Network, OutputLayer, SoftmaxLayer
from graphdsl.backends.files import save
from graphdsl.command.classes import class_names, likeliest
from graphdsl.command.console import plain_errors, with_progress
from graphdsl.command.options import Parser, positive
from graphdsl.command.outputs import require_writable
from graphdsl.command.photos import Preprocessing, files_in, read_photo

from .registry import EXAMPLES, Classifier
from .runner import choose_labels, choose_weights

PHOTOS_PER_TASK = 16
COLUMNS = ("photo", "class", "label", "probability", "error")


def score(files: Sequence[Path], network: Network, prepare: Preprocessing, names: Sequence[str]) -> list[dict]:
    """Runs on a worker. One unreadable photo should not cost the rest of a long job."""
    rows = []
    for file in files:
        try:
            image = prepare.as_input(read_photo(file), network.inputs["image"])
        except GraphError as error:
            rows.append({"photo": file, "error": str(error)})
            continue
        (best,) = likeliest(network.run({"image": image})["probabilities"][0], names, count=1)
        rows.append({"photo": file, "class": best.number, "label": best.label, "probability": f"{best.score:.4f}"})
    return rows


def score_on(client: Client, files: Sequence[Path], *arguments: object) -> list[dict]:
    """The network is pickled to each worker once, and plans itself there for that machine's processor."""
    shared = client.scatter(list(arguments), broadcast=True, hash=False)
    chunks = [files[start : start + PHOTOS_PER_TASK] for start in range(0, len(files), PHOTOS_PER_TASK)]
    tasks = [client.submit(score, chunk, *shared, pure=False) for chunk in chunks]
    return [row for task in with_progress(tasks, "Scoring", "task") for row in task.result()]


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    if scheduler:
        with Client(scheduler) as client:
            yield client
    else:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
            yield client


def score_folder(options: Namespace) -> None:
    example, files = EXAMPLES[options.network], files_in([options.folder.absolute()])
    require_writable(
        [options.output], inputs=[*files, *filter(None, [options.labels, options.weights and Path(options.weights)])]
    )
    weights = choose_weights(example, options.weights)
    stream = example.build(weights, batch=1)
    if "logits" in stream.graph.output_tensors:
        stream << SoftmaxLayer() << OutputLayer(name="probabilities")
    names = class_names(choose_labels(example, options.labels, weights), stream.shape[1])
    network = stream.finalize(threads=1)  # Dask runs a task on each core

    with connected(options.scheduler, options.workers) as client:
        rows = score_on(client, files, network, example.preprocessing, names)

    writer = csv.DictWriter(table := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows(rows)
    save(options.output, table.getvalue().encode(errors="surrogateescape"))
    print(f"Wrote {len(rows)} rows to {options.output}")
    if failures := [row["error"] for row in rows if "error" in row]:
        sys.exit(f"error: {len(failures)} of them have no score. The first: {failures[0]}")


def main(arguments: list[str] | None = None) -> None:
    classifiers = [name for name, example in EXAMPLES.items() if isinstance(example, Classifier)]
    parser = Parser("python -m examples.score_folder", description=__doc__)
    parser.add_argument("folder", type=Path, help="every worker must see it at the same path")
    parser.add_argument("--network", choices=classifiers, default="resnet18", metavar="NAME", help="default: resnet18")
    parser.add_argument("--weights", metavar="FILE", help='or "random" (default: the checkpoint, if there is one)')
    parser.add_argument("--labels", type=Path, metavar="FILE", help="one label a line, from class 0 on")
    parser.add_argument("--output", type=Path, default="scores.csv", metavar="FILE", help="default: scores.csv")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", metavar="ADDRESS", help="of a running cluster (default: start a local one)")
    cluster.add_argument("--workers", type=positive, metavar="N", help="of the local one (default: one for each core)")
    with plain_errors():
        score_folder(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
