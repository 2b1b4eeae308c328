"""Granted commands. The operator fixes the program and its arguments, and a tool fills the blanks."""

import json
from typing import NamedTuple

from ._host import host


class Output(NamedTuple):
    status: int
    output: str


def run(slot: str, /, **blanks: str | int) -> Output:
    """A status other than 0 is not an error."""
    return Output(*host().run(slot, json.dumps(blanks)))
