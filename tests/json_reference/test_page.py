import pytest

from tests import PROJECT, json_reference


def test_the_page_has_the_keys_of_the_real_answers(site):
    page = (PROJECT / "docs/reference/json.md").read_text()
    assert page == json_reference.page(json_reference.real_answers()), (
        "run: python -m tests.json_reference > docs/reference/json.md"
    )


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"drift": {"changes": [{"colour": 1}]}}, 'does not explain the key "colour" of "Change"'),
        ({"dance": {}}, "must describe `inv dance`"),
        ({}, 'no answer has the key "advisories"'),
    ],
)
def test_the_meanings_must_match_the_answers(answers, message):
    with pytest.raises(LookupError, match=message):
        json_reference.page(answers)
