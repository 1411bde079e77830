"""Characters that a terminal or a browser would obey instead of showing."""

import re

_BEYOND_ASCII = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"

UNESCAPED_BY_JSON = re.compile(f"[{_BEYOND_ASCII}]")
_CONTROL = re.compile(f"[\x00-\x08\x0b-\x1f{_BEYOND_ASCII}]")


def visible(text: str) -> str:
    """Spells out each control character but the tab and the line feed, as `\\x1b`."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)
