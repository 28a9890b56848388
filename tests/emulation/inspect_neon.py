"""Reads the NEON module's disassembly, and checks that the GEMM tiles' inner loops never touch the stack."""

import re
import sys

INSTRUCTION = re.compile(r"\s*([0-9a-f]+):\s+[0-9a-f]{8}\s+(\S+)\s*(.*)")
BRANCH = re.compile(r"b|b\.\w+|[ct]bn?z")


def straight_loops(instructions):
    """The bodies of the loops that hold no other branch."""
    index_of = {address: index for index, (address, _, _) in enumerate(instructions)}
    for index, (_, name, operands) in enumerate(instructions):
        if BRANCH.fullmatch(name) and (target := re.search(r"([0-9a-f]+) <", operands)):
            body = instructions[index_of.get(target[1], index) : index]
            if body and not any(BRANCH.fullmatch(name) for _, name, _ in body):
                yield body


def main():
    (function,) = (
        text for text in sys.stdin.read().split("\n\n") if "multiply_float_tiles>:" in text.partition("\n")[0]
    )
    instructions = [match.groups() for match in map(INSTRUCTION.match, function.splitlines()) if match]
    loops = [body for body in straight_loops(instructions) if any(name == "prfm" for _, name, _ in body)]
    assert loops, "no inner loop was found"
    for body in loops:
        multiplies = [operands for _, name, operands in body if name == "fmla"]
        assert multiplies
        assert all(re.search(r"\.s\[\d\]$", operands) for operands in multiplies), "an FMA is not lane-indexed"
        assert not any("[sp" in operands for _, _, operands in body), f"the loop of {len(multiplies)} FMAs spills"
    largest = max(loops, key=len)
    count = sum(name == "fmla" for _, name, _ in largest)
    print(f"{len(loops)} NEON tile loops, no spills; the largest has {count} FMAs in {len(largest) + 1} instructions")


main()
