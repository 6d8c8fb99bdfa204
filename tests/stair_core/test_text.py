import json

from hypothesis import given
from hypothesis import strategies as st

from stair_core.text import json_line


@given(st.text())
def test_a_json_line_parses_back(text):
    assert json.loads(json_line({"label": text}).encode()) == {"label": text}


def test_a_json_line_shows_any_script_and_no_control_characters():
    assert json_line(["弓道", "\x1b\x7f\x9b\udcff\n"]) == r'["弓道", "\u001b\u007f\u009b\udcff\n"]'
