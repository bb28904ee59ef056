#!/usr/bin/env bash
# Uses every part of the motionvae that is on PATH, briefly, in the working directory.
set -euo pipefail
tests=$(dirname "$0")

motionvae --version
mkdir clips
for seed in 0 1; do
  motionvae generate --task joystick --seconds 10 --seed $seed -o clips/$seed.bvh
done
motionvae convert "$tests/mocap/formats/leg.fbx" leg.bvh
motionvae import clips -o clips.h5
motionvae inspect clips.h5 --plot coverage.png >/dev/null
motionvae train clips.h5 -o hero --steps 5 --quiet
motionvae train-controller hero --task joystick --steps 2 --quiet
motionvae generate hero --task joystick --seconds 1 -o walk.glb
motionvae generate --task path --seconds 1 --rig walk.glb -o path.glb
motionvae export hero -o hero.onnx
motionvae export hero -o hero.c
motionvae export hero --web -o page
printf 'v -9 0 -9\nv 0 1 9\nv 9 0 -9\nf 1 2 3\n' >slope.obj
motionvae generate --scene slope.obj --style zombie --seconds 1 -o slope.bvh
motionvae bake -o clips.glb
motionvae zoo vae -o vae --steps 3 --quiet
motionvae zoo sample vae -o grid.png
python - <<'PYTHON'
import importlib.resources
import importlib.util
import math

import gymnasium
from stable_baselines3 import PPO

import envs
from envs.sb3 import MotionVecEnv
from motionvae import Driver

for name in envs.IDS:
    env = gymnasium.make(name)
    env.reset(seed=0)
    assert math.isfinite(env.step(env.action_space.sample())[1])
PPO("MlpPolicy", MotionVecEnv("joystick", 4), n_steps=8, batch_size=32).learn(32)
driver = Driver()
for _ in range(90):
    driver.step(heading=0, speed=1.2)
assert 2 < driver.root[1] < 4
assert importlib.util.find_spec("scripts") is None
assert importlib.resources.files("motionvae").joinpath("py.typed").is_file()
PYTHON

# From a project with an `envs` folder of its own, without an __init__.py and then with one.
mkdir envs
echo "NAME = 'theirs'" >envs/cartpole.py
for _ in 1 2; do
  python - <"$tests/envs/beside_other_envs.py"
  python -m motionvae_cli generate --seconds 0.2 -o beside.bvh --overwrite
  touch envs/__init__.py
done
