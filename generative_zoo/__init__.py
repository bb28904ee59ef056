"""GAN, DCGAN, VAE, style transfer and meta-learning, on motionvae's trainer."""

from typing import TYPE_CHECKING

from generative_zoo.options import (
    META_RECIPES,
    DataOptions,
    DCGANRecipe,
    FastStyleRecipe,
    GANRecipe,
    MetaRecipe,
    StyleRecipe,
    VAERecipe,
)
from mocap.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from generative_zoo.data.image_files import write_grid
    from generative_zoo.data.image_sets import load_images
    from generative_zoo.meta import adapt, meta_train
    from generative_zoo.store import load, save
    from generative_zoo.style.transfer import train_stylist, transfer
    from generative_zoo.training import train

__all__ = [
    "META_RECIPES",
    "DCGANRecipe",
    "DataOptions",
    "FastStyleRecipe",
    "GANRecipe",
    "MetaRecipe",
    "StyleRecipe",
    "VAERecipe",
    "adapt",
    "load",
    "load_images",
    "meta_train",
    "save",
    "train",
    "train_stylist",
    "transfer",
    "write_grid",
]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "data.image_sets": "load_images",
        "meta": "adapt meta_train",
        "data.image_files": "write_grid",
        "store": "load save",
        "style.transfer": "train_stylist transfer",
        "training": "train",
    },
)
