"""Checking that a window can be opened, which PyBullet cannot do on Linux."""

import os
import sys
from ctypes import CDLL, c_void_p


def has_display() -> bool:
    """Return whether a display is available.

    On Linux this connects to the X server, since PyBullet hangs on a stale `DISPLAY`.
    """
    if sys.platform != "linux":
        return True
    if not os.environ.get("DISPLAY"):
        return False
    try:
        x11 = CDLL("libX11.so.6")
    except OSError:
        return False
    x11.XOpenDisplay.restype = c_void_p
    display = c_void_p(x11.XOpenDisplay(None))
    if not display:
        return False
    x11.XCloseDisplay(display)
    return True
