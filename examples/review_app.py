"""Review the uncommitted changes to some files."""

import runtime_support as rt
from examples import backend, review_tools
from generated import review_flow


def ask(request: rt.ApprovalRequest) -> bool:
    return input(f"{request.question!r} [y/N] ").strip().lower() == "y"


def main() -> None:
    parser = backend.parser(__doc__)
    parser.add_argument("title")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--post", action="store_true", help="offer to save the comment")
    arguments = parser.parse_args()

    report = review_flow.run(
        {"title": arguments.title, "files": arguments.files, "post": arguments.post},
        llm_client=backend.client(arguments),
        tools=review_tools,
        approver=ask,
    ).output
    print(report.summary)
    for each in report.findings:
        print(f"{each.file}:{each.finding.line or 1}: {each.finding.note}")


if __name__ == "__main__":
    main()
