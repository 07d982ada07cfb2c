"""Where in a run a step is executed."""

import re
from functools import cached_property

_PASS = r"\[(\d+)\]"


class Site(str):
    """One execution of a step, written as users see it: `summary[2]/extract[0]`.

    Each `/` leads into a called workflow, and each number is a pass of a loop around the step.
    """

    @cached_property
    def step(self) -> str:
        """Plain text, where `partition` may give back the site itself."""
        return str(self.rpartition("/")[2].partition("[")[0])

    @property
    def path(self) -> list[str]:
        """The names of the calling steps and of the step itself, outermost first."""
        return self.without_passes.split("/")

    @property
    def without_passes(self) -> str:
        return re.sub(_PASS, "", self) if "[" in self else str(self)

    @property
    def passes(self) -> list[int]:
        return [int(number) for number in re.findall(_PASS, self)]

    @property
    def loops(self) -> list[int]:
        """How many loops are around each step of `path`."""
        return [len(re.findall(_PASS, part)) for part in self.split("/")]

    @property
    def caller(self) -> "Site | None":
        """The `call` step whose workflow this site is in."""
        outer = self.rpartition("/")[0]
        return Site(outer) if outer else None

    @property
    def is_of_call(self) -> bool:
        """Whether it is a question about a tool call, which is no step of the workflow."""
        return self.endswith("]") and not self.rpartition("[")[2][:1].isdigit()

    def of_call(self, call: int, turn: int | None = None) -> "Site":
        """Where a person is asked about one of the step's tool calls: `act[turn2.call1]`."""
        return Site(f"{self}[turn{turn}.call{call}]" if turn else f"{self}[call{call}]")

    def of_try(self, number: int) -> "Site":
        """Where a person is asked before this call is made again: `act[turn2.call1.try2]`."""
        return Site(f"{self[:-1]}.try{number}]")


EMIT = Site("<emit>")
"""Stands where a step name would, for the emit block. No step can have this name."""

MESSAGES_OF = ".messages"
"""Follows a site in the name of the checkpoint that holds its step's messages."""

TRY = "<try "
"""Starts the name under which the caught failure of a `try` is checkpointed."""
