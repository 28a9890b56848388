"""Checks many random graphs: `python -m graphdsl.testing --graphs 10000`."""

import argparse
import sys

from graphdsl import GraphError, available_targets
from graphdsl.mutators import DEFAULT_MUTATORS, resolve_mutators

from .fuzzing import check_random_graph


def main() -> int:
    targets = available_targets()
    parser = argparse.ArgumentParser(prog="python -m graphdsl.testing", description=check_random_graph.__doc__)
    parser.add_argument("--graphs", type=int, default=100, help="how many graphs to check (default: 100)")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first graph (default: 0)")
    parser.add_argument("--target", action="append", choices=targets, help="may be repeated (default: all)")
    parser.add_argument("--mutator", action="append", default=[], help="an installed mutator to add to the defaults")
    arguments = parser.parse_args()
    if arguments.graphs < 1 or arguments.seed < 0:
        parser.error("--graphs must be positive, and --seed may not be negative")
    try:
        mutators = resolve_mutators([*DEFAULT_MUTATORS, *arguments.mutator])
    except GraphError as error:
        parser.error(str(error))
    failures = 0
    for seed in range(arguments.seed, arguments.seed + arguments.graphs):
        try:
            check_random_graph(seed, arguments.target or targets, mutators)
        except AssertionError as failure:
            failures += 1
            print(failure, flush=True)
    print(f"{arguments.graphs - failures} of {arguments.graphs} graphs passed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
