"""The examples that answer from numbered sources, and summarize chunks of which one is refused."""

import json

import pytest

import runtime_support as rt
from examples import cited_answer_tools
from generated import chunks_flow, cited_answer_flow
from tests.support import Replies

SOURCES = ["The shop opens at nine.", "It shuts at five."]


def answer(source):
    return json.dumps({"text": "At five.", "quotes": [{"source": source, "text": "shuts at five"}]})


def test_every_quotation_is_checked_also_after_a_resume(tmp_path):
    class DownAtTheRetry(Replies):
        def complete(self, model, prompt):
            if not self.replies:
                raise ConnectionError
            return super().complete(model, prompt)

    def run(model):
        inputs = {"question": "When does it shut?", "sources": SOURCES}
        keywords = {"tools": cited_answer_tools, "store": store, "run_id": "r"}
        return cited_answer_flow.run(inputs, llm_client=model, **keywords)

    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(rt.LLMError):
            run(DownAtTheRetry(answer(1)))
        result = run(model := Replies(answer(2)))
    (prompt,) = model.prompts
    assert prompt.count("[1] The shop opens at nine.\n[2] It shuts at five.") == 1
    assert "source 1 does not say 'shuts at five'" in prompt
    assert result.output.quotes == [cited_answer_flow.Quote(2, "shuts at five")]
    checks = [event.data["arguments"] for event in result.trace if event.phase == "tool"]
    assert [arguments["sources"] for arguments in checks] == [SOURCES, SOURCES]


def test_nineteen_chunks_are_summarized_and_the_refused_one_is_named():
    class Refusing:
        def complete(self, model, prompt):
            if prompt.endswith("text 7"):
                raise rt.LLMError("the content filter stopped the reply")
            return f"About {prompt.splitlines()[-1]}"

    chunks = [f"text {number}" for number in range(1, 21)]
    lines = chunks_flow.run({"chunks": chunks}, llm_client=Refusing()).output.splitlines()
    assert lines.pop(6).startswith("(Chunk 7 was left out: the model call of step 'read' failed")
    assert lines == [f"About {chunk}" for chunk in chunks if chunk != "text 7"]
