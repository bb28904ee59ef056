"""The `Rig` type and its parts: anatomy, bone maps, hierarchy, symmetry and reference pose."""
