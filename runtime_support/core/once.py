"""What is said about a write that is not safe to repeat, when its outcome is unknown.

A durable run makes such a call at most once. If a crash hides its result, a person decides.
"""

from ..contracts.values import compact
from ..errors import ToolError
from ..tools.calls import ToolRequest, ToolResult

_ARGUMENT_CHARS = 2_000

NOT_REPEATED = ToolResult(
    "error: this call was interrupted, and may have taken effect. A person chose not to make it "
    "again, so do not repeat it",
    failed=True,
)


def question_about(request: ToolRequest) -> str:
    arguments = compact(request.arguments)
    if len(arguments) > _ARGUMENT_CHARS:
        arguments = arguments[:_ARGUMENT_CHARS] + "..."
    return (
        f"The tool '{request.tool}' was called with {arguments}, and its outcome is unknown. "
        "It may have taken effect, and is not safe to repeat. Make the call again?"
    )


def not_repeated(request: ToolRequest) -> ToolResult:
    """An agent goes on after a no. Any other step has no result to go on with."""
    if request.for_model:
        return NOT_REPEATED
    raise ToolError(
        f"tool '{request.tool}' has no result in step '{request.step}': its outcome is unknown, "
        "and a person chose not to call it again"
    )
