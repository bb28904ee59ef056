"""The base classes of zoo models. Ordinary training and meta-learning both work through them."""

from typing import Any, ClassVar

from torch import Tensor, nn

from generative_zoo.data.augmentation import apply_jitter
from generative_zoo.data.image_sets import Images, format_class_names
from generative_zoo.options import MetaRecipe
from mocap.errors import require
from motionvae.draws import Draws
from motionvae.trainer.meta import Learner


class SerializableModel(nn.Module):
    """A model that `store.load` rebuilds as `cls(recipe, **sizes)`."""

    kind: ClassVar[str]  # its name in a stored header, and in commands
    recipe_type: ClassVar[type[Any]]

    def __init__(self, recipe: Any, **sizes: Any) -> None:
        super().__init__()
        self.recipe = recipe
        self.sizes = sizes
        self.metadata: dict[str, Any] = {}


class ZooModel(SerializableModel, Learner):
    """A generative model of images whose `shape` is (C, H, W), in the named `classes`."""

    condition_size = 0  # length of the one-hot class that it is conditioned on, if any

    def __init__(self, recipe: Any, shape: list[int], classes: list[str]) -> None:
        super().__init__(recipe, shape=list(shape), classes=classes)
        self.shape = tuple(shape)
        self.classes = classes

    def sample(self, count: int, draws: Draws, label: str | None = None) -> Tensor:
        """Draw (count, C, H, W) images in [0, 1], of the class `label` if one is given."""
        raise NotImplementedError

    def validate(self, batch: Images, draws: Draws) -> dict[str, Tensor]:
        """Return the validation metrics on `batch`."""
        return {}

    def augment_support(self, support: Images, recipe: MetaRecipe, draws: Draws) -> Images:
        return apply_jitter(support, recipe.jitter, draws) if recipe.jitter else support

    def get_loss_terms(self) -> dict[str, Tensor]:
        """Return the terms of the last loss, where it has several."""
        return {}

    def update_statistics(self, images: Images, draws: Draws) -> None:
        """Recompute from `images` any state that depends on the weights, after they change."""

    def update_statistics_for_shots(self, shots: Images, draws: Draws) -> None:
        """Recompute that state after adapting to `shots`, which are of a new class."""
        self.update_statistics(shots, draws)

    def get_class_index(self, label: str) -> int:
        """Return the index of the class `label`, or raise InputError."""
        require(
            label in self.classes,
            f"no class {label!r}; there are {format_class_names(self.classes)}",
        )
        return self.classes.index(label)
