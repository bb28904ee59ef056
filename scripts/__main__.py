"""The entry point of `python -m motionvae_cli`."""

from .main import main

main()
