from typing import Annotated

from host_sdk import NoMatch, tool


@tool("read")
def count_words(text: Annotated[str, "Words are separated by spaces."]) -> int:
    """Counts the words in a text."""
    if not text.split():
        raise NoMatch("the text has no words")
    return len(text.split())
