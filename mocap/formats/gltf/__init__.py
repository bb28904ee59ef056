"""Reading and writing glTF, GLB and VRM."""
