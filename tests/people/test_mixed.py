"""Questions, approved calls and conversations in one workflow, through crashes and edits."""

import random

import pytest

import runtime_support as rt
from tests.equivalence.world import Crash
from tests.people.flows import Shop, refund
from threadlang import parse_program, run_program

SOURCE = """
tool lookup(order: string) -> string
tool refund(order: string, amount: float) -> string writes
thread Desk {
  steps {
    let told = parallel for name in ["ann", "bob"] {
      step wish { ask { name + " wants?"  default "a refund" } }
      step greet { llm "m" { steps.wish.output } }
      step act { agent "m" {
        history take(steps.greet.messages, 1)
        tools [ lookup, refund approve if amount > 50 ]
        "Help."
      } }
      yield steps.act.output
    }
    step close { approve { "Clos?" } }
  }
  emit value { told }
}
"""
TURNS = [("lookup", {"order": "a"}), refund("a", 20), refund("b", 900)], [refund("c", 60)]


class CrashingShop(Shop):
    """Some calls end the run before they have done anything."""

    def __init__(self, seed, share):
        super().__init__(*TURNS)
        self.dice, self.share = random.Random(seed), share

    def maybe_crash(self):
        if self.dice.random() < self.share:
            raise Crash

    def respond(self, request):
        self.maybe_crash()
        return super().respond(request)

    def refund(self, order, amount):
        self.maybe_crash()
        return super().refund(order, amount)


def attempt(store, run_id, shop, source=SOURCE):
    options = {"store": store, "run_id": run_id, "upgrade": True, "max_concurrency": 1}
    return run_program(parse_program(source), {}, shop, shop, **options)


def answer_all(store, run_id):
    """Say yes to all but the largest refund, and give the sites."""
    questions = store.questions(run_id)
    for each in questions:
        store.answer(run_id, each.site, each.default or "900" not in each.question)
    return [each.site for each in questions]


def finish(store, run_id, shop):
    """Each attempt is made under another wording of the last question."""
    sites = []
    for number in range(100):
        source = SOURCE if "close" in sites else SOURCE.replace("Clos?", f"Close {number}?")
        try:
            return attempt(store, run_id, shop, source).output, sorted(shop.done), sites
        except rt.Suspended:
            sites += answer_all(store, run_id)
        except Crash:
            pass
    raise AssertionError("the run does not end")


@pytest.mark.parametrize("seed", range(3))
def test_crashes_and_later_edits_repeat_no_call_and_no_question(store, seed):
    output, done, sites = finish(store, "calm", CrashingShop(seed, 0))
    crashed_output, crashed_done, crashed_sites = finish(store, "r", CrashingShop(seed, 0.3))
    assert (crashed_output, crashed_done) == (output, done)
    assert sorted(site for site in crashed_sites if ".try" not in site) == sorted(sites)
    assert done.count(("refund", "c", 60)) == 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (" wants?", " needs?", r"wish\[0\].*question changed"),
        ('"a refund"', '"help"', r"wish\[0\].*default changed"),
        ("messages, 1", "messages, 2", r"act\[0\].*history changed"),
        ("[ lookup,", "[ lookup approve,", r"act\[0\].*approvals changed"),
    ],
)
def test_an_edit_of_what_was_asked_is_refused_while_a_call_waits(store, old, new, said):
    shop = Shop(*TURNS)
    for _ in range(2):
        with pytest.raises(rt.Suspended):
            attempt(store, "r", shop)
        answer_all(store, "r")
    with pytest.raises(rt.RunMismatch, match=said):
        attempt(store, "r", shop, SOURCE.replace(old, new))
    assert len(shop.done) == 4
