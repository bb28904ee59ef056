import pytest

from mocap.credits import get_credits, merge_credits


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([[""], ["A"], [" "]], "A"),
        ([["A", "B"], ["A", "C"]], "A; B; C"),
        ([["A; CC BY"], ["B; CC BY"]], "A; CC BY; B; CC BY"),
        ([["A; B"], ["B"]], "A; B"),
        ([["A"], ["A; B"]], "A; B"),
        ([["Anna"], ["Ann"]], "Anna; Ann"),
    ],
)
def test_merged_credits_have_no_duplicates(groups, expected):
    assert merge_credits(*groups)["credit"] == expected


def test_record_without_list_gives_its_line_as_one_credit():
    assert get_credits({"credit": "A; B"}) == ["A; B"]


def test_merged_record_gives_separate_credits():
    assert get_credits(merge_credits(["A"], ["B"])) == ["A", "B"]
