from stair_core.console import progress_bar, say


def test_a_bar_in_a_file_is_whole_lines(capsys):
    with progress_bar("work", 3, "video") as bar:
        say("a message")
        bar.update(3)
    first, message, last, end = capsys.readouterr().err.split("\n")
    assert ("0/3" in first, message, "3/3" in last, end) == (True, "a message", True, "")
    assert "\r" not in first + last
