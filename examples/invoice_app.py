"""Book an invoice. Run it once to extract, approve the run, and run it again to book."""

import hashlib
import sys
from pathlib import Path

import runtime_support as rt
from examples import backend, invoice_tools
from generated import invoice_flow


def main() -> None:
    parser = backend.parser(__doc__)
    parser.add_argument("file", type=Path, help="the invoice, as text")
    parser.add_argument("--store", default="invoices.db")
    arguments = parser.parse_args()

    text = arguments.file.read_text("utf-8")
    # One run for each text, so that no invoice is paid for, or booked, twice.
    run_id = f"invoice-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    with rt.RunStore(arguments.store) as store:
        try:
            outcome = invoice_flow.run(
                {"text": text},
                llm_client=backend.client(arguments),
                tools=invoice_tools,
                store=store,
                run_id=run_id,
            ).output
        except rt.Suspended as suspended:
            print(*suspended.waiting.values())
            print(f"threadlang approve {run_id} --store {arguments.store}")
            sys.exit(3)
    print(f"{outcome.invoice.number}: {outcome.booking or 'rejected'}")


if __name__ == "__main__":
    main()
