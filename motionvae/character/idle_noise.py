"""Slow, smooth noise, which makes a standing character sway and desynchronises a crowd.

It is a function of a clock in the state, so it needs no random generator and can be exported. A
seed selects the time at which that clock starts.
"""

import numpy as np
import torch
from torch import Tensor, nn

from mocap.motion import FPS

CLOCK_PERIOD = 2**17  # frames (73 minutes) until the clock wraps; float32 counts them exactly
SEED_STRIDE = 81_007  # frames; CLOCK_PERIOD over the golden ratio, so near seeds start far apart
# The sign of each channel under mirroring: three lean forward, and three sideways.
IDLE_NOISE_SIGNS = (1, 1, 1, -1, -1, -1)
WAVES_PER_CHANNEL = 3  # enough to hide any periodicity
MIN_FREQUENCY = 0.04  # Hz, as in shifting one's weight
MAX_FREQUENCY = 0.3  # Hz, as in breathing
MIN_RELATIVE_AMPLITUDE = 0.5  # of a channel's fastest wave, since quick movements are smaller


def start_clock(seeds: Tensor) -> Tensor:
    """Return the initial clocks, in frames, for integer `seeds`."""
    return (seeds % CLOCK_PERIOD * SEED_STRIDE % CLOCK_PERIOD).float()


def advance_clock(clock: Tensor) -> Tensor:
    """Add one frame to `clock`, wrapping to 0 at `CLOCK_PERIOD`."""
    return (clock + 1) * (clock < CLOCK_PERIOD - 1)


class IdleNoise(nn.Module):
    """A sum of sine waves in each channel, with a standard deviation of 1."""

    rates: Tensor  # (waves,) angular frequencies, rad per frame
    mix: Tensor  # (waves, channels) amplitudes

    def __init__(self) -> None:
        super().__init__()
        channel_count = len(IDLE_NOISE_SIGNS)
        frequencies = np.geomspace(MIN_FREQUENCY, MAX_FREQUENCY, WAVES_PER_CHANNEL * channel_count)
        # Whole cycles per period keep the noise continuous when the clock wraps.
        cycle_counts = (frequencies * CLOCK_PERIOD / FPS).round()
        rates = 2 * np.pi * cycle_counts / CLOCK_PERIOD
        amplitudes = np.geomspace(1, MIN_RELATIVE_AMPLITUDE, WAVES_PER_CHANNEL)
        deviation = np.sqrt((amplitudes**2).sum() / 2)
        mix = np.kron(amplitudes[:, None] / deviation, np.eye(channel_count))
        self.register_buffer("rates", torch.tensor(rates).float(), persistent=False)
        self.register_buffer("mix", torch.tensor(mix).float(), persistent=False)

    def forward(self, clock: Tensor) -> Tensor:
        """Return the (B, channels) noise at the (B,) `clock`."""
        return (clock[:, None] * self.rates).sin() @ self.mix
