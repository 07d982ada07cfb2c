"""Fuzz one parser, guided by coverage. This needs `pip install atheris`.

    python -m tests.fuzz.run source|workflow_ir|reply -max_total_time=90

Further flags are libFuzzer's. An input that breaks a property is saved as `crash-<hash>`.
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["threadlang", "runtime_support"]):
    from tests.fuzz.properties import TARGETS, mutated, seeds


def mutate(data, max_size, seed):
    rng = random.Random(seed)
    return mutated(rng, data)[:max_size] if rng.random() < 0.6 else atheris.Mutate(data, max_size)


def main(name, *flags):
    target = TARGETS[name]
    with tempfile.TemporaryDirectory() as corpus:
        for number, data in enumerate(seeds(target, 60)):
            Path(corpus, str(number)).write_bytes(data)
        atheris.Setup([sys.argv[0], *flags, corpus], target, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
