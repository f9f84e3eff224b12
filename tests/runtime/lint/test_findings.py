from hypothesis import given
from hypothesis import strategies as st

from sagekeel.lint.findings import dotted, printable


def test_a_path_is_written_as_people_write_it():
    assert (
        dotted(("Steps", 0, "Std:Join", "nvidia.com/gpu")) == 'Steps[0].Std:Join["nvidia.com/gpu"]'
    )


def test_escapes_and_direction_marks_are_spelled_out_and_chinese_is_kept():
    assert printable("训练\x1b[2J\x9b\u202e\n") == r"训练\x1b[2J\x9b\u202e\n"


@given(st.text(st.characters(exclude_characters="\u3000")))
def test_any_text_becomes_printable(text):
    assert printable(text).isprintable()
