"""The formats of characters, training runs and exports, with their migrations.

This module does not import torch. `mocap.versioning` says how to raise a version.
"""

from itertools import chain

from mocap.versioning import Arrays, Format, Header, add_rig_reference_pose

# The built-in tasks of the first release, whose controllers did not record their task.
RELEASED_TASKS = ("random", "joystick", "target", "path", "maze")
_RELEASED_MAZE_SIZES = (34, 2)  # observation and action sizes of that release's maze controller

# These describe the layouts of past versions, so they must not follow today's constants.
_IDLE_NOISE_INPUTS = 6  # added to a gradient controller in checkpoint version 3
_MAX_MAGNIFIED_INPUTS = 4  # likewise
_FIRST_LAYER_ARRAYS = {"job/controller.network.0.weight", "0/0/average"}  # with optimiser state
_V1_TAIL_COLUMNS = 40  # of a driver's state after its actions: the busy flag and the terrain state
_V1_TAIL_COLUMNS_PER_LEG = 63  # likewise: the terrain state and the stance
_V1_COLUMNS_AFTER_QUEUE = 5  # of the action state
_ADDED_QUEUE_COLUMNS = 7  # the action queue grew from 1 entry to 8 in driver version 2
_ACCELERATION_COLUMNS = 3


def _add_controller_dependencies(header: Header, arrays: Arrays) -> None:
    """Upgrade version 1, which recorded only its decoder. None marks an unrecorded value."""
    metadata = header["about"]
    observation_size, _, action_size = header["sizes"]
    is_maze = (observation_size, action_size) == _RELEASED_MAZE_SIZES
    metadata["character"] = {"decoder": metadata.pop("decoder")}
    metadata["task"] = None
    metadata["steers"] = {"joystick": None} if is_maze else {}


def _add_controller_extended_flag(header: Header, arrays: Arrays) -> None:
    """Upgrade version 2, whose only input was the observation."""
    header["extended"] = False


def _add_controller_probe(header: Header, arrays: Arrays) -> None:
    """Upgrade version 3, which did not record what a user's task computed."""
    header["about"]["probe"] = None


def _extend_checkpoint_controller_inputs(header: Header, arrays: Arrays) -> None:
    """Upgrade version 2 with zero weights for a gradient controller's extended observation."""
    if header["settings"].get("algorithm") != "gradient":
        return
    for name in arrays.keys() & _FIRST_LAYER_ARRAYS:
        row_count, input_count = arrays[name].shape
        added_count = _IDLE_NOISE_INPUTS + min(_MAX_MAGNIFIED_INPUTS, input_count)
        extended = arrays[name].new_zeros(row_count, input_count + added_count)
        extended[:, :input_count] = arrays[name]
        arrays[name] = extended


def _add_checkpoint_stage(header: Header, arrays: Arrays) -> None:
    """Upgrade version 1, which overwrote its result unconditionally after the last epoch."""
    settings = header["settings"]
    is_complete = header["log"][-1]["step"] == settings["steps"]
    header["trained"] = is_complete
    header["finished"] = is_complete
    header["overwrite"] = True
    if "from" in settings:
        settings["base model"] = settings.pop("from")


def _add_character_direction_limits(header: Header, arrays: Arrays) -> None:
    """Upgrade version 2, which had one speed limit for all directions, and no gap filling."""
    header["recipe"] |= {"fill_gaps": False, "residual": False}
    coverage = header["coverage"]
    direction_count = len(coverage["speeds_by_direction"])
    coverage["fastest_by_direction"] = [coverage["top_speed"]] * direction_count


def _add_zoo_model_options(header: Header, arrays: Arrays) -> None:
    """Upgrade version 1, which had no skip connections and adapted at a constant learning rate.

    Its default number of adaptation steps was the number of inner steps in meta-training.
    """
    if header["kind"] == "fast-style":
        header["recipe"]["skips"] = False
    if meta := header["about"].get("meta"):
        steps = meta["adapt_steps"] or meta["inner_steps"]
        meta |= {"falling": False, "jitter": 0.0, "adapt_steps": steps}


def _add_driver_identity_and_queue(header: Header, arrays: Arrays) -> None:
    """Upgrade version 1, which recorded no character or rig, and queued one action, not eight.

    A row of its state also gains a repeat counter, an acceleration and the contacts, as zeros.
    """
    header["identity"] = None
    states, _, contacts, _ = header["arrays"]
    leg_count = len(contacts[0])
    action_end = -(_V1_TAIL_COLUMNS + _V1_TAIL_COLUMNS_PER_LEG * leg_count)
    queue_end = action_end - _V1_COLUMNS_AFTER_QUEUE
    blended_states = header["between"][1] if header["between"] else []
    for row in chain(states, *blended_states):
        row[queue_end:queue_end] = [0.0] * _ADDED_QUEUE_COLUMNS
        row[action_end:action_end] = [0.0]
        row.extend([0.0] * (_ACCELERATION_COLUMNS + leg_count))


CHARACTER = Format("character", (add_rig_reference_pose, _add_character_direction_limits))
WEIGHTS = Format("weights")
CONTROLLER = Format(
    "controller",
    (_add_controller_dependencies, _add_controller_extended_flag, _add_controller_probe),
)
CHECKPOINT = Format("checkpoint", (_add_checkpoint_stage, _extend_checkpoint_controller_inputs))
STYLE = Format("style")
ACTION = Format("action")
ZOO_MODEL = Format("zoo model", (_add_zoo_model_options,))
EXPORT = Format("export")
DRIVER = Format("driver", (_add_driver_identity_and_queue,))
BAKED_CLIPS = Format("baked clips")
