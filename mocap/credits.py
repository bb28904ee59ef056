"""Attribution of motion data. Credits accumulate over merges and fine-tuning."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

SEPARATOR = "; "


def merge_credits(*groups: Iterable[str]) -> dict[str, Any]:
    """Merge `groups` without duplicates, into the list `credits` and the line `credit`.

    Both are stored because a credit may contain semicolons, so the line cannot be split again.
    """
    credits: list[str] = []
    for credit in chain.from_iterable(groups):
        if credit.strip() and not any(_contains_credit(earlier, credit) for earlier in credits):
            credits = [earlier for earlier in credits if not _contains_credit(credit, earlier)]
            credits.append(credit)
    return {"credit": SEPARATOR.join(credits), "credits": credits}


def get_credits(record: Mapping[str, Any]) -> list[str]:
    """Return the credits of a `merge_credits` result, or of an older record with only a line."""
    return list(record.get("credits", [record["credit"]]))


def _contains_credit(line: str, credit: str) -> bool:
    return f"{SEPARATOR}{credit}{SEPARATOR}" in f"{SEPARATOR}{line}{SEPARATOR}"
