"""Answer a support ticket."""

from examples import backend
from generated import triage_flow


def main() -> None:
    parser = backend.parser(__doc__)
    parser.add_argument("ticket")
    arguments = parser.parse_args()

    result = triage_flow.run({"ticket": arguments.ticket}, llm_client=backend.client(arguments))
    print(f"team: {result.step_outputs['classify']}")
    print(result.output or "This ticket is left for a person to answer.")


if __name__ == "__main__":
    main()
