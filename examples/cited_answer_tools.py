"""The tool of cited_answer.thread."""

from generated.cited_answer_flow import Answer


def verify_quotes(answer: Answer, sources: list[str]) -> str:
    numbered = dict(enumerate(sources, start=1))
    return "; ".join(
        f"source {quote.source} does not say {quote.text!r}"
        for quote in answer.quotes
        if not quote.text or quote.text not in numbered.get(quote.source, "")
    )
