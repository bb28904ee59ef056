"""Bone maps from the names that well-known rigs use.

Mixamo, Unreal, Unity, Rigify, VRoid, SMPL, Daz, Biped, CMU, Xsens and mocopi differ in prefixes,
in how they mark a side, and in a few words. So a name is reduced to a side and one word.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mocap.rigging.bone_map import SIDED_PARTS, SIDES, BoneMap

# Each part's words, best first. Parts are assigned in this order and no joint is assigned twice,
# which resolves ambiguous words: a "shoulder" is the upper arm only if no better word is present.
PART_WORDS = {
    "UpperLeg": "upperleg upleg legupper thigh thighbend femur hip leg",
    "LowerLeg": "lowerleg lowleg loleg leglower calf shin tibia knee leg",
    "Foot": "ankle foot",
    "Toes": "toebase toes ball forefoot toe foot",
    "UpperArm": "upperarm uparm armupper humerus shldr shldrbend arm shoulder",
    "LowerArm": "lowerarm lowarm loarm armlower forearm forearmbend radius elbow",
    "Hand": "wrist hand fist palm",
    "Shoulder": "clavicle collar collarbone shoulder",
    "hips": "hips hip pelvis",
    "head": "head",
}
FINGER_WORDS = ("finger", "index", "middle", "ring", "pinky", "little")
_KNOWN_WORDS = {word for words in PART_WORDS.values() for word in words.split()}
_STOP_WORDS = {"def", "mixamorig", "bip", "j", "c", "cc", "base", "b", "bn", "jnt", "joint", "bone"}
_SIDE_TOKENS = {"l": "left", "left": "left", "lft": "left", "r": "right", "right": "right"}
_TOKEN_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SIDE_PREFIX_PATTERN = re.compile("(left|right|l|r)(.+)")  # as in CMU's "lfemur"


class ParsedName(NamedTuple):
    """A joint's name without its namespace, prefix, digits and separators."""

    side: str  # "left", "right" or ""
    word: str  # in lower case


def parse_names(names: Sequence[str]) -> list[ParsedName]:
    """Parse a skeleton's joint `names`, without prefixes that most share, such as a character's."""
    token_lists = [_split_tokens(name) for name in names]
    while (prefix := _find_common_prefix(token_lists)) is not None:
        token_lists = [tokens[1:] if tokens[:1] == [prefix] else tokens for tokens in token_lists]
    return [_parse_tokens(tokens) for tokens in token_lists]


def _split_tokens(name: str) -> list[str]:
    local_name = re.split("[:|]", name)[-1]
    return [token.lower() for token in _TOKEN_PATTERN.findall(local_name)]


def _find_common_prefix(token_lists: list[list[str]]) -> str | None:
    """Return the token, other than a side, that more than half of the names start with."""
    counts = Counter(
        tokens[0] for tokens in token_lists if len(tokens) > 1 and tokens[0] not in _SIDE_TOKENS
    )
    return next((token for token, count in counts.items() if count > len(token_lists) / 2), None)


def _parse_tokens(tokens: list[str]) -> ParsedName:
    side = next((_SIDE_TOKENS[token] for token in tokens if token in _SIDE_TOKENS), "")
    word_tokens = [token for token in tokens if token not in _SIDE_TOKENS]
    word = "".join(token for token in word_tokens if token not in _STOP_WORDS)
    if word_tokens == ["hip", "joint"]:  # CMU's bone from the pelvis out to the hip
        word = "hipjoint"
    if not side and word not in _KNOWN_WORDS:
        match = _SIDE_PREFIX_PATTERN.fullmatch(word)
        if match and match[2] in _KNOWN_WORDS:
            return ParsedName(_SIDE_TOKENS[match[1]], match[2])
    return ParsedName(side, word)


def map_by_names(names: Sequence[str], candidates: Collection[int]) -> BoneMap:
    """Assign roles to the joints in `candidates` by their `names`.

    Of joints with one word, such as a bone and its twist halves, the name that sorts first wins.
    """
    unassigned: dict[ParsedName, list[int]] = {}
    for joint, parsed_name in enumerate(parse_names(names)):
        if joint in candidates:
            unassigned.setdefault(parsed_name, []).append(joint)
    bone_map: BoneMap = {}
    for part, words in PART_WORDS.items():
        for side in SIDES if part in SIDED_PARTS else ("",):
            word = next((word for word in words.split() if (side, word) in unassigned), None)
            if word is not None:
                joints = unassigned.pop(ParsedName(side, word))
                bone_map[side + part] = min(joints, key=lambda joint: names[joint])
    return bone_map
