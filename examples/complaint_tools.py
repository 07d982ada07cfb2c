"""The tools of complaint.thread, over one sample order and a file of credits."""

import csv
from typing import Annotated

from pydantic import Field

ORDERS = {"ann": "Order A-1001: a desk lamp for 45 dollars, promised for 3 May, arrived on 19 May."}


def order_history(customer: str) -> str:
    return ORDERS.get(customer, "This customer has no orders.")


def give_credit(customer: str, amount: Annotated[float, Field(gt=0, le=500)]) -> str:
    with open("credits.csv", "a", encoding="utf-8", newline="") as credits:
        csv.writer(credits).writerow([customer, amount])
    return f"{customer} has {amount:.2f} dollars more."
