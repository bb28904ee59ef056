"""The Motion VAE family."""

from motionvae.models.base import ACTION_SCALE, MotionModel
from motionvae.models.experts import ExpertsVAE
from motionvae.models.quantised import QuantisedVAE
from motionvae.models.specialists import SpecialistsVAE
from motionvae.models.symmetry import MirrorMap
from motionvae.options import Recipe

__all__ = ["ACTION_SCALE", "MotionModel", "make_model"]


def make_model(pose_mirror: MirrorMap, recipe: Recipe) -> MotionModel:
    """Create the untrained model that `recipe.model` names, for poses that mirror as given."""
    model_classes = {"specialists": SpecialistsVAE, "vq": QuantisedVAE}
    return model_classes.get(recipe.model, ExpertsVAE)(pose_mirror, recipe)
