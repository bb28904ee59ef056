"""Runs benchmark suites. Each is a module whose `main` takes a temporary directory."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = {
    "speed": "training, decoding and stepping against the paper's baseline",
    "parsing": "BVH reading against other libraries",
    "scaling": "each interface at a usual size and at ten times that",
    "zoo_speed": "the zoo against tutorial loops, to equal quality",
    "matching": "a character of ACCAD's beside motion matching, at each half-life",
    "gaits": "`build` on five data sets, and whether each moves like its actor",
    "more_data": "`build` on 4, 15 and 60 minutes of mocap",
    "new_styles": "`learn` from each starting point, on styles that it has not seen",
    "scenes": "feet on slopes, stairs and bumps and at walls, and crowds",
    "runtimes": "a step in C and in `Driver`",
    "family": "the four models and the ablations, on equal budgets",
    "learning": "gradient, PPO and SAC controllers",
    "avatars": "retargeting, measured on the skinned mesh by three.js",
    "retargeting": "round trips between rigs, and the time to animate an avatar",
    "pictures": "redraws the manual's pictures of the bundled character",
    "zoo_samples": "quality of the zoo's models, with pictures",
    "zoo_meta": "meta-learning against ordinary training",
}
DEFAULT_SUITES = list(SUITES)[:4]  # those that measure speed


def main(names: list[str]) -> None:
    """Run the suites in `names`, or exit with the list of suites if one is unknown."""
    if not set(names) <= set(SUITES):
        listing = "".join(f"\n  {name:13}{summary}" for name, summary in SUITES.items())
        sys.exit(f"usage: python -m benchmarks [SUITE ...]   (default: the first four){listing}")
    for name in names:
        print(f"## {name}: {SUITES[name]}\n")
        with tempfile.TemporaryDirectory() as scratch_directory:
            import_module(f"benchmarks.{name}").main(Path(scratch_directory))


if __name__ == "__main__":
    main(sys.argv[1:] or DEFAULT_SUITES)
