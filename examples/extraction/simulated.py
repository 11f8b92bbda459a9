"""Stands in for the model. It garbles each hundredth invoice twice, which is enough to fail that run."""

import re
from collections import Counter

FIELDS = re.compile(r"Invoice (?P<number>\S+)\nFrom: (?P<supplier>.+)\nPlease pay (?P<total>\S+) EUR by (?P<due>\S+)\.")
asked: Counter[str] = Counter()


def answer(request):
    text = next(message["content"] for message in request.messages if message["role"] == "user")
    invoice = FIELDS.search(text).groupdict()
    asked[text] += 1
    if invoice["number"].endswith("00") and asked[text] <= 2:
        return invoice | {"due": "soon"}
    return invoice
