"""Record `motions.h5`, the fixed input motion of the tests, with the bundled character.

Run it only to add a clip: it records every clip again, with whatever character is bundled then.
"""

from pathlib import Path

import numpy as np

from envs import generate
from mocap.analysis.contacts import label_contacts
from mocap.dataset import Clip, write_dataset
from mocap.motion import FPS
from motionvae import Character

# Rows of seconds, heading, speed and facing, and then any other keywords of the joystick task.
SCRIPTS = {
    "walk": ([(2, 0, 1.2, 0), (2, 1.2, 1.2, 1.2)], {}),
    "stand": ([(9, 0, 0, 0)], {}),
    **{f"forward_{speed}": ([(10, 0, speed, 0)], {}) for speed in (0.3, 1.2, 1.3, 3.4, 3.6)},
    "errand": (
        [(1, 0, 0, 0), (3, 0, 1.2, 0), (2, 1.5, 1.2, 1.5), (2, 1.5, 4, 1.5), (2, 1.5, 0, 1.5)],
        {},
    ),
    "zombie": ([(20, 0, 0.6, 0)], {"styles": {4: "zombie", 16: None}}),
    "kick": ([(6, 0, 0, 0)], {"actions": {2: "kick"}}),
}
RANDOM_TAKE_COUNT = 3
RANDOM_TAKE_SECONDS = 12

character = Character.load()
motions = {}
for name, (rows, keywords) in SCRIPTS.items():
    commands = np.array([command for seconds, *command in rows for _ in range(seconds * FPS)])
    duration = len(commands) / FPS
    motions[name] = generate("joystick", character, seconds=duration, commands=commands, **keywords)
for seed in range(RANDOM_TAKE_COUNT):
    motions[f"take{seed}"] = generate("joystick", character, seconds=RANDOM_TAKE_SECONDS, seed=seed)
clips = (
    Clip(name, motion, label_contacts(character.rig, motion)) for name, motion in motions.items()
)
path = Path(__file__).with_name("motions.h5")
write_dataset(path, character.rig, clips, {"options": {"credit": character.credit}}, overwrite=True)
