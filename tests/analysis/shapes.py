"""Large workflows of the shapes that make a careless analysis slow."""

from tests.support import thread


def chained(size):
    steps = (
        f'step s{i} {{ llm "m" {{ "go" + {f"steps.s{i - 1}.output?" if i else "inputs.x"} '
        "expect { max_chars 20 } } }"
        for i in range(size)
    )
    return thread("\n".join(steps))


def branching(size):
    """Diamonds in a row: a route, and a step for each of its two arms."""
    count = size // 3
    steps = (
        f'step r{i} {{ route "m" {{ "?" on "a" -> a{i} on "b" -> b{i} }} }}\n'
        f'step a{i} {{ llm "m" {{ "a" then -> {f"r{i + 1}" if i + 1 < count else "end"} }} }}\n'
        f'step b{i} {{ llm "m" {{ "b" }} }}'
        for i in range(count)
    )
    return thread("\n".join(steps))


def tangled(size):
    """Routes whose arms cross those of their neighbours."""

    def target(index):
        return f"s{index}" if index < size else "end"

    steps = (
        f'step s{i} {{ route "m" {{ "?" on "a" -> {target(i + 2)} on "b" -> {target(i + 3)} '
        f"else -> {target(i + 7)} }} }}"
        for i in range(size)
    )
    return thread("\n".join(steps))


def conditional(size):
    steps = (
        f'step s{i} {{ llm "m" {{ "n" returns int }} }}\n'
        f'if steps.s{i}.output > {i} {{ step t{i} {{ llm "m" {{ "t" }} }} }}'
        for i in range(size // 2)
    )
    return thread("\n".join(steps))
