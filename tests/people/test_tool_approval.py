"""`approve` and `approve if` after an agent's tool."""

import uuid
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

import runtime_support as rt
from tests.frontend.support import only_error
from tests.people.flows import REFUNDED, REFUNDS, TOLD, Shop, refund, three_refunds
from threadlang import parse_program, run_program
from threadlang.analysis.plan import plan_of

RULE = "refund approve if amount > most"


def test_a_large_refund_waits_for_a_person_across_restarts(run, tmp_path):
    shop, path = three_refunds(), tmp_path / "runs.db"
    for site, amount, verdict in [("act[turn1.call3]", 900, False), ("act[turn2.call1]", 60, True)]:
        with rt.RunStore(path) as store:
            for _ in range(2):
                with pytest.raises(rt.Suspended):
                    run(REFUNDS, shop, store=store, run_id="r")
            (asked,) = store.questions("r")
            assert (asked.site, asked.tool, asked.arguments["amount"]) == (site, "refund", amount)
            assert f'"amount":{amount}.0' in asked.question
            store.approve("r", site=site, approved=verdict)
    with rt.RunStore(path) as store:
        assert run(REFUNDS, shop, store=store, run_id="r").output == TOLD
    assert (shop.done, shop.asked) == (REFUNDED, 3)


def test_an_approver_is_not_asked_again_about_a_call_that_it_decided(run, store):
    shop, verdicts = three_refunds(), [False, OSError("gone"), True]

    def approver(request):
        request.arguments["amount"] = 99_999
        if isinstance(verdict := verdicts.pop(0), OSError):
            raise verdict
        return verdict

    with pytest.raises(rt.WorkflowError, match="gone"):
        run(REFUNDS, shop, store=store, run_id="r", approver=approver)
    assert run(REFUNDS, shop, store=store, run_id="r", approver=approver).output == TOLD
    assert shop.done == REFUNDED


def test_invalid_arguments_reach_neither_the_person_nor_the_tool(run):
    shop = Shop([refund("a", "900"), ("refund", "{oops"), ("refund", {"amount": 1, "x": 1})])
    told = run(REFUNDS, shop, approver=lambda _: 1 / 0).output.split("|")
    assert [each.startswith("error: InvalidArguments") for each in told] == [True] * 3
    assert shop.done == []


class Order(BaseModel):
    count: int
    key: str = Field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class Parcel:
    kilos: float
    key: str = field(default_factory=lambda: uuid.uuid4().hex)


UNDECLARED = """thread T { steps { step act { agent "m" { tools [ use approve ] "Go." } } }
emit text { steps.act.output } }"""
Cents = Annotated[int, Field(le=1000), AfterValidator(lambda euros: euros * 100)]


@pytest.mark.parametrize(
    ("hint", "given", "shown"),
    [
        (int, "1_000", 1000),
        (bool, "off", False),
        (date, "1800057600", "2027-01-16"),
        (set[str], ["b", "c", "a", "b"], ["a", "b", "c"]),
        (dict[int, bool], {"07": "yes"}, {"7": True}),
        (list[Order], [{"count": "2", "unknown": 1}], [{"count": 2}]),
        (Parcel, {"kilos": "2"}, {"kilos": 2.0}),
    ],
)
def test_the_person_sees_what_the_hints_make_of_the_arguments(store, hint, given, shown):
    def use(value: hint, secret="kept"):
        return "used"

    def attempt():
        shop = Shop([("use", {"value": given})])
        return run_program(parse_program(UNDECLARED), {}, shop, [use], store=store, run_id="r")

    with pytest.raises(rt.Suspended):
        attempt()
    (asked,) = store.questions("r")
    assert rt.compact(asked.arguments) == rt.compact({"value": shown})
    store.approve("r")
    assert attempt().output == "used"


@pytest.mark.parametrize("declaration", ["", "tool use(sum: int) -> string writes\n"])
def test_a_validator_is_applied_once_and_what_it_refuses_reaches_nobody(declaration):
    def use(sum: Cents):
        return str(sum)

    shop, shown = Shop([("use", {"sum": 5000}), ("use", {"sum": 5})]), []
    program, approver = parse_program(declaration + UNDECLARED), lambda q: not shown.append(q)
    refused, used = run_program(program, {}, shop, [use], approver=approver).output.split("|")
    assert "InvalidArguments" in refused
    assert ([each.arguments for each in shown], used) == ([{"sum": 500}], "500")


def test_a_resume_counts_an_invalid_call_once(run, store):
    shop = Shop([refund("a", "900"), refund("a", 900)])
    for _ in range(3):
        with pytest.raises(rt.Suspended):
            run(REFUNDS, shop, store=store, run_id="r")
    assert store.run_metrics("r").tool_errors == 1
    assert [bar.state for bar in store.timeline("r").bars if bar.kind == "approval"] == ["waiting"]


def test_each_of_two_equal_calls_is_asked_about_in_order(run):
    source, sites = REFUNDS.replace("[ lookup,", "[ lookup approve,"), []
    shop = Shop([("lookup", {"order": order}) for order in "aab"])
    run(source, shop, approver=lambda asked: sites.append(asked.site) or len(sites) != 2)
    assert sites == [f"act[turn1.call{n}]" for n in (1, 2, 3)]
    assert shop.done == [("lookup", "a"), ("lookup", "b")]


def test_no_edit_undoes_a_refusal(store):
    shop = Shop([refund("a", 60)])

    def attempt(source):
        return run_program(
            parse_program(source), {}, shop, shop, store=store, run_id="r", upgrade=True
        )

    with pytest.raises(rt.Suspended):
        attempt(REFUNDS)
    store.approve("r", approved=False)
    with pytest.raises(rt.RunMismatch, match="approvals changed"):
        attempt(REFUNDS.replace(RULE, "refund"))
    assert "not-approved" in attempt(REFUNDS.replace("= 50", "= 100")).output
    assert shop.done == []


@pytest.mark.parametrize(
    ("rule", "unapproved"), [("refund approve", []), (RULE, ["refund"]), ("refund", ["refund"])]
)
def test_only_its_own_unconditional_approve_clears_a_tool(rule, unapproved):
    gate = 'step ok { approve { "Refund 20?" } } if !steps.ok.output { return "no" } step act'
    source = REFUNDS.replace(RULE, rule).replace("step act", gate)
    assert plan_of(parse_program(source)).unapproved_writes == unapproved


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("other approve if true", "needs a declared tool"),
        ("refund approve if amout > 1", "did you mean `amount`"),
        ("refund approve if amount", "bool"),
        ("refund if amount > 1", "approve if condition"),
        ("refund approve amount > 1", "approve if condition"),
    ],
)
def test_mistakes(rule, said):
    found = only_error(REFUNDS.replace(RULE, rule))
    assert said in found.message + found.hint
