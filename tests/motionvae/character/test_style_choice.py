from copy import copy

import pytest

from mocap.errors import InputError
from motionvae.character.styles import Style


@pytest.fixture(scope="module")
def character(untrained_character):
    character = copy(untrained_character)
    sizes = [1, 1, character.recipe.latent, character.layout.size]
    character.set_skills([Style(name, character.coverage, sizes) for name in ("zombie", "sneak")])
    return character


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, {}),
        ("Plain", {}),
        (" ZOMBIE ", {"zombie": 1}),
        ("zombie:0.25", {"zombie": 0.25}),
        ("zombie:0,25 + sneak", {"zombie": 0.25, "sneak": 0.75}),
        ("zombie+plain", {"zombie": 0.5}),
        ({"zombie": 1, "sneak": 1}, {"zombie": 0.5, "sneak": 0.5}),
    ],
)
def test_style_choice_gives_weights(character, choice, expected):
    weights = zip(character.styles, character.skills.get_style_weights(choice), strict=True)
    assert {name: weight for name, weight in weights if weight} == expected


@pytest.mark.parametrize(
    "choice", ["zomby", "zombie:2", "zombie:nan", "zombie:a", 3, {"sneak": -1}]
)
def test_invalid_style_choice_is_refused(character, choice):
    with pytest.raises(InputError, match="style"):
        character.with_style(choice)
