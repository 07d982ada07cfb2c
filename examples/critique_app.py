"""Write several texts at once, each revised until its critic is content."""

import asyncio

from examples import backend
from generated import critique_flow


async def main() -> None:
    parser = backend.parser(__doc__)
    parser.add_argument("briefs", nargs="+")
    arguments = parser.parse_args()

    client = backend.client(arguments)
    runs = [critique_flow.arun({"brief": brief}, llm_client=client) for brief in arguments.briefs]
    for result in await asyncio.gather(*runs):
        print(result.output, end="\n\n")


if __name__ == "__main__":
    asyncio.run(main())
