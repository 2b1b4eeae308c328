from plugin import count_words


def test_counts():
    assert count_words("one two") == 2
