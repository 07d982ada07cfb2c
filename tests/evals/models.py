"""Simulated models whose accuracy is set, and a workflow of five steps for them."""

import random
import re

import runtime_support as rt

PRICES = {
    "small": {"input": 0.25, "output": 1.25},
    "medium": {"input": 1.0, "output": 5.0},
    "large": {"input": 5.0, "output": 25.0},
}
STEPS = "abcde"
FIVE = (
    f"type Out {{ {', '.join(f'{step}: string' for step in STEPS)} }}\n\n"
    "thread Five {\n  inputs { n: int }\n  steps {\n"
    + "".join(
        f'    step {step} {{ llm "large" {{ """{step} ${{inputs.n}}"""'
        '  expect { one_of "yes", "no" } } }\n'
        for step in STEPS
    )
    + f"  }}\n  emit value {{ Out({', '.join(f'{s} = steps.{s}.output' for s in STEPS)}) }}\n}}\n"
)


def truth(step, n):
    return random.Random(f"{step} {n}").choice(["yes", "no"])


def five_cases(count):
    return [{"n": n, "expected": {step: truth(step, n) for step in STEPS}} for n in range(count)]


def answer(model, prompt, accuracy, garbles=""):
    """`accuracy` is by model and step. A case that one model gets right, a better one does too.

    At the steps of `garbles`, a mistake of `small` is no label, so the contract catches it.
    """
    step, n = re.match(r"(\w) (\d+)", prompt).groups()
    right = truth(step, n)
    if random.Random(f"hard {step} {n}").random() < accuracy.get((model, step), 0.97):
        return right
    if step in garbles and model == "small":
        return "hmm"
    return "yes" if right == "no" else "no"


class Models(rt.ModelClient):
    """`reply` takes the model and the prompt."""

    def __init__(self, reply):
        self.reply, self.requests = reply, []

    def respond(self, request):
        self.requests.append(request)
        usage = {"input_tokens": 1000, "output_tokens": 100}
        return rt.AgentTurn(self.reply(request.model, request.prompt), usage=usage)

    async def arespond(self, request):
        return self.respond(request)
