#!/usr/bin/env bash
# Both ways of installing, in a clean environment outside the checkout. Tests what is committed.
set -euo pipefail
repo=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone -q "$repo" source
"$repo/.venv/bin/python" -m build --wheel -o dist source >build.log 2>&1 || { cat build.log; exit 1; }

# torch is several GB and PyBullet takes minutes to compile, so those two are linked in.
"$repo/.venv/bin/python" -m venv env
shopt -s nullglob
ln -s "$repo"/.venv/lib/*/site-packages/{torch,functorch,triton,nvidia,cuda,pybullet}* env/lib/*/site-packages

for package in dist/*.whl "git+file://$repo"; do
  rm -rf work
  env/bin/pip install -q --no-compile -c "$repo/constraints.txt" "$package"
  listing() { find env/lib/*/site-packages/{mocap,motionvae,envs,motionvae_envs} -type f ! -name '*.pyc' -exec cksum {} +; }
  before=$(listing)
  mkdir work
  (
    cd work
    PATH=$scratch/env/bin:$PATH
    [[ $package != *.whl ]] || bash "$repo/tests/smoke.sh"
    motionvae play --record walk.gif --seconds 0.5
    motionvae import pybullet -o pybullet.h5
  )
  test "$before" = "$(listing)"
  env/bin/pip uninstall -q -y motionvae
done
