"""Reading and writing a character's styles and actions, each of which is one file."""

import warnings
from dataclasses import asdict
from pathlib import Path

from mocap.analysis.coverage import Coverage
from mocap.errors import InputError, require, wrap_read_errors
from mocap.tags import Tag, TagKind
from mocap.versioning import Header, describe_first_difference
from motionvae.character.actions import Action
from motionvae.character.io.directory import (
    META_START_FILE,
    SKILL_FORMATS,
    get_skill_path,
    read_skill_headers,
)
from motionvae.character.metadata import Fingerprint
from motionvae.character.styles import Style
from motionvae.storage.ownership import check_inside
from motionvae.storage.tensor_files import read_tensors, write_tensors

Skill = Style | Action


def get_skill_tag(skill: Skill) -> Tag:
    """Return the tag with the kind and the name of `skill`."""
    return Tag("style" if isinstance(skill, Style) else "action", skill.name)


def write_skill(directory: Path, skill: Skill) -> None:
    """Write `skill`. In the order of learning it takes its predecessor's index, or comes last."""
    path = get_skill_path(directory, get_skill_tag(skill))
    headers = read_skill_headers(directory)
    orders = {skill_path: header.get("order", 0) for skill_path, header in headers.items()}
    next_order = 1 + max(orders.values(), default=0)
    _write_skill_file(path, skill, orders.get(path, next_order))


def write_meta_start(directory: Path, start: Style) -> None:
    """Write the meta-trained weights `start`, from which new styles are learnt."""
    _write_skill_file(directory / META_START_FILE, start, order=0)


def _write_skill_file(path: Path, skill: Skill, order: int) -> None:
    header: Header = {"name": skill.name, "order": order, "about": skill.metadata}
    if isinstance(skill, Style):
        header |= {"sizes": skill.sizes, "coverage": asdict(skill.coverage)}
    else:
        header |= {"lengths": skill.lengths, "mirrored": skill.mirrored, "size": skill.pose_size}
    write_tensors(path, SKILL_FORMATS[get_skill_tag(skill).kind], skill.state_dict(), header)


def read_skills(directory: Path, fingerprint: Fingerprint) -> tuple[list[Style], list[Action]]:
    """Read the styles and actions that match the character's `fingerprint`, and warn of others."""
    skills = []
    for path in read_skill_headers(directory):
        kind: TagKind = "style" if path.parent.name == "styles" else "action"
        try:
            skill = _read_skill_file(directory, path, kind, fingerprint)
            _check_file_name(directory, path, skill)
        except InputError as error:
            warnings.warn(f"{error}; it is left out", stacklevel=2)
        else:
            skills.append(skill)
    styles = [skill for skill in skills if isinstance(skill, Style)]
    actions = [skill for skill in skills if isinstance(skill, Action)]
    return styles, actions


def read_meta_start(directory: Path, fingerprint: Fingerprint) -> Style | None:
    """Read the meta-trained weights, which must match `fingerprint`, or return None if absent."""
    path = directory / META_START_FILE
    if not path.exists():
        return None
    start = _read_skill_file(directory, path, "style", fingerprint)
    assert isinstance(start, Style)
    return start


def _check_file_name(directory: Path, path: Path, skill: Skill) -> None:
    tag = get_skill_tag(skill)
    expected_path = get_skill_path(directory, tag)
    require(
        path == expected_path,
        f"{path}: is a copy of the {tag.kind} {tag.name} under another name than "
        f"{expected_path.name}",
    )


def _read_skill_file(directory: Path, path: Path, kind: TagKind, fingerprint: Fingerprint) -> Skill:
    with wrap_read_errors(path, kind):
        check_inside(path, directory)
        weights, header = read_tensors(path, SKILL_FORMATS[kind])
        if difference := describe_first_difference(header["about"]["character"], fingerprint):
            raise InputError(f"was learnt by another character ({difference})")
        skill: Skill
        if kind == "style":
            skill = Style(header["name"], Coverage(**header["coverage"]), header["sizes"])
        else:
            skill = Action(header["name"], header["lengths"], header["mirrored"], header["size"])
        skill.load_state_dict(weights)
        skill.metadata = header["about"]
    return skill.requires_grad_(False)
