#!/usr/bin/env bash
# Whether the package installs without a compiler on each platform.
set -euo pipefail
export MACOSX_DEPLOYMENT_TARGET=14.0
for platform in {x86_64,aarch64}-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do
  .venv/bin/uv pip compile -q pyproject.toml --only-binary :all: \
    --python-platform "$platform" --python-version "$(cat .python-version)" >/dev/null
  echo "wheels for everything: $platform"
done
