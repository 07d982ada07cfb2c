"""The workflows that the tests of questions share."""

import runtime_support as rt

MAIL = """
type Email { to: string, body: string min 1 max 200, cc: string? }
tool send(mail: Email) -> string writes idempotent
thread Mail {
  steps {
    step draft { llm "m" { "Write a mail." returns Email } }
    step edit { ask { "Fix this draft if you wish."  default steps.draft.output  returns Email } }
    step deliver { tool send { mail = steps.edit.output } }
  }
  emit value { steps.edit.output }
}
"""
DRAFT = {"to": "ann", "body": "Helo", "cc": None}
EDITED = {"to": "ann", "body": "Hello", "cc": None}

REFUNDS = """
tool lookup(order: string) -> string
tool refund(order: string, amount: float) -> string writes idempotent
thread Refunds {
  steps {
    let amount = 0
    let most = 50
    step act { agent "m" { tools [ lookup, refund approve if amount > most ]  "Help." } }
  }
  emit text { steps.act.output }
}
"""


class Shop(rt.ModelClient):
    """The tools, and a model that takes these turns and then repeats what it was told."""

    def __init__(self, *turns):
        self.turns, self.done, self.asked = turns, [], 0

    def respond(self, request):
        self.asked += 1
        if request.messages is None:
            return rt.AgentTurn(rt.compact(DRAFT))
        turn = sum(message["role"] == "assistant" for message in request.messages)
        if turn < len(self.turns):
            return rt.AgentTurn("", [rt.ToolCall("", *call) for call in self.turns[turn]])
        return rt.AgentTurn("|".join(m["content"] for m in request.messages if m["role"] == "tool"))

    def lookup(self, order):
        self.done.append(("lookup", order))
        return "paid"

    def refund(self, order, amount):
        self.done.append(("refund", order, amount))
        return "refunded"

    def send(self, mail):
        self.done.append(("send", mail.body))
        return "sent"


def refund(order, amount):
    return "refund", {"order": order, "amount": amount}


def three_refunds():
    first = [("lookup", {"order": "a"}), refund("a", 20), refund("b", 900)]
    return Shop(first, [refund("c", 60)])


REFUNDED = [("lookup", "a"), ("refund", "a", 20.0), ("refund", "c", 60.0)]
TOLD = "paid|refunded|error: not-approved: a person refused this call, and it was not made|refunded"
