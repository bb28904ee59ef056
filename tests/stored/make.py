"""python tests/stored/make.py DIRECTORY: samples of today's formats, from generated motion.

Run it once for each new format version. The directories of earlier versions never change.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch

import generative_zoo as zoo
from envs import generate, learn, train_controller
from mocap.export import export_motion
from mocap.importing import import_motion
from motionvae import Character, Driver, Recipe, RunOptions, train
from motionvae.options import ControllerRecipe, StyleRecipe
from motionvae.training import start_poses

directory = Path(sys.argv[1])
quiet = RunOptions(quiet=True)
character = Character.load()
with tempfile.TemporaryDirectory() as scratch:
    motion = generate("joystick", character, seconds=5, commands=torch.tensor([[1.0, 1.2, 1.0]]))
    rows = "walk,2,4.5,styles/stroll\nwalk,4.5,5,actions/step"
    Path(scratch, "tags.csv").write_text(f"clip,start,end,tag\n{rows}\n")
    export_motion(Path(scratch, "walk.bvh"), motion, character.rig)
    data = import_motion([scratch], directory / "data.h5")
start_poses.START_POSE_COUNT = 16
recipe = Recipe("plain", latent=2, hidden=4, encoder_hidden=4, steps=2, epochs=2, batch=4)
train(data.path, directory / "hero", recipe, quiet)
train_controller(directory / "hero", "joystick", ControllerRecipe(steps=1, hidden=4), quiet)
shutil.rmtree(directory / "hero/training/controllers")
learn(directory / "hero", data.path, directory / "hero", recipe=StyleRecipe(1), options=quiet)
images = zoo.load_images("shapes", zoo.DataOptions(size=4))
model = zoo.train(zoo.VAERecipe(steps=2, hidden=4, latent=2), images, directory / "zoo", quiet)
shutil.rmtree(directory / "zoo/training")
for pattern in ("*.png", "*.csv", ".lock"):
    for path in directory.rglob(pattern):
        path.unlink()
steered = generate("joystick", directory / "hero", seconds=0.2, commands=torch.ones(1, 3))
cues = {"style": "stroll", "actions": {0.1: "step"}}
styled = generate("joystick", directory / "hero", seconds=0.3, commands=torch.ones(1, 3), **cues)
expected = {
    "styled": styled.positions[-1].tolist(),
    "clip": data.clip("walk").motion.positions[-1].tolist(),
    "steered": steered.positions[-1].tolist(),
    "sample": model.decode(torch.ones(1, 2)).flatten().tolist(),
}
(directory / "expected.json").write_text(json.dumps(expected))

driver = Driver(directory / "hero", style="stroll")
driver.act("step")
for _ in range(4):
    driver.step(0.5, 1.0, dt=0.025)
driver.act("step")
saved = driver.save()
frames = [driver.step(0.5, 1.0, dt=0.025) for _ in range(20)]
continued = {"saved": saved, "position": frames[-1].position.tolist(), "action": driver.action}
(directory / "driver.json").write_text(json.dumps(continued))
