"""Text for labels and reports."""


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
