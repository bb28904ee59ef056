"""The character at run time: its state, features, foot lock, kinematics, skills and files."""
