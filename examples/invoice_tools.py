"""The tools of invoice.thread, with a folder of JSON files as the ledger."""

import json
from dataclasses import asdict
from pathlib import Path

from generated.invoice_flow import Invoice
from runtime_support import idempotency_key


def check_total(invoice: Invoice) -> str:
    added = sum(line.amount for line in invoice.lines)
    if abs(added - invoice.total) < 0.005:
        return ""
    return f"the lines add up to {added:.2f}, but the total is {invoice.total:.2f}"


def book(invoice: Invoice) -> str:
    booking = idempotency_key()[:12]
    Path("ledger").mkdir(exist_ok=True)
    Path("ledger", f"{booking}.json").write_text(json.dumps(asdict(invoice)), "utf-8")
    return booking
