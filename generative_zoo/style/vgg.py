"""Pretrained VGG features, and the perceptual loss of Gatys et al."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, mse_loss

from generative_zoo.data.image_files import read_image, to_tensor
from generative_zoo.options import PerceptualRecipe
from mocap.errors import InputError, format_parameter, require, wrap_read_errors
from motionvae.storage.tensor_files import hash_arrays

BLOCK_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # convolutions between poolings
STYLE_LAYERS = ("conv1_1", "conv2_1", "conv3_1", "conv4_1", "conv5_1")
CONTENT_LAYER = "conv4_2"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
MIN_IMAGE_SIZE = 8  # pixels
TILES_PER_SIDE = 6  # crops along each side of a style image
GRAM_DECAY = 0.7  # per step, of a running Gram matrix, which then averages about three batches


def resolve_weights_file(recipe: PerceptualRecipe) -> Path:
    """Return the path `recipe.weights`, or else download timm's weights for `recipe.network`."""
    if recipe.weights:
        return Path(recipe.weights)
    from huggingface_hub import hf_hub_download

    repository = f"timm/{recipe.network}.tv_in1k"
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's own types
        raise InputError(
            f"could not download {repository} ({type(error).__name__}); "
            f"{format_parameter('weights')} takes a local file"
        ) from error


def _get_layer_indices(network: str) -> dict[str, int]:
    """Map each convolution's name, such as conv1_1, to N in the weight file's `features.N`."""
    indices = {}
    index = 0
    for block, depth in enumerate(BLOCK_DEPTHS[network], 1):
        for layer in range(1, depth + 1):
            indices[f"conv{block}_{layer}"] = index
            index += 2  # the convolution and its ReLU
        index += 1  # the pooling
    return indices


class VGG(nn.Module):
    """VGG's convolutions up to `last_layer`. The weights are constant, and not in checkpoints.

    Layer names sort in the order of the layers.
    """

    def __init__(self, recipe: PerceptualRecipe, last_layer: str = STYLE_LAYERS[-1]) -> None:
        super().__init__()
        path = resolve_weights_file(recipe)
        layer_indices = _get_layer_indices(recipe.network)
        self.layer_names = [name for name in layer_indices if name <= last_layer]
        with wrap_read_errors(path, f"{recipe.network} file"), safe_open(path, "pt") as file:
            for name in self.layer_names:
                prefix = f"features.{layer_indices[name]}"
                kernel = file.get_tensor(f"{prefix}.weight").float()
                kernel = kernel.contiguous(memory_format=torch.channels_last)
                bias = file.get_tensor(f"{prefix}.bias").float()
                self.register_buffer(name, kernel, persistent=False)
                self.register_buffer(f"{name}_bias", bias, persistent=False)
        statistics = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])
        self.register_buffer("colours", statistics[..., None, None], persistent=False)

    def forward(self, images: Tensor, last_layer: str | None = None) -> dict[str, Tensor]:
        """Return the activations of (B, 3, H, W) images in [0, 1], up to any `last_layer`."""
        mean, std = self.get_buffer("colours")
        features = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        activations: dict[str, Tensor] = {}
        for name in self.layer_names:
            if last_layer is not None and name > last_layer:
                break
            if name.endswith("_1") and activations:  # the first layer of a later block
                features = max_pool2d(features, 2, ceil_mode=True)
            kernel = self.get_buffer(name)
            features = conv2d(features, kernel, self.get_buffer(f"{name}_bias"), padding=1).relu_()
            activations[name] = features
        return activations


def compute_gram_matrix(features: Tensor) -> Tensor:
    """Return the (C, C) Gram matrix of a whole (B, C, H, W) batch.

    One small crop could not hold all of a painting's style as well as its own content.
    """
    rows = features.permute(0, 2, 3, 1).flatten(0, 2)
    return rows.T @ rows / len(rows)


def compute_pixel_sum(image: Tensor) -> float:
    """Return the rounded sum of `image`, by which the earliest checkpoints identify it."""
    return round(float(image.sum()), 1)


def read_resized_image(path: str | Path, longest_side: int, enlarge: bool = False) -> Tensor:
    """Read a (1, 3, H, W) image, scaled down to `longest_side` pixels, or up too if `enlarge`."""
    image = read_image(Path(path), longest_side)
    scale = longest_side / max(image.size)
    if scale < 1 or enlarge:
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        image = image.resize(size, Image.Resampling.LANCZOS)
    require(min(image.size) >= MIN_IMAGE_SIZE, f"{path}: is under {MIN_IMAGE_SIZE} pixels across")
    return to_tensor(image)


def _extract_tiles(image: Tensor, tile_size: int) -> Tensor:
    """Return evenly spaced crops of a (1, 3, H, W) image, or the image if no crop fits in it."""
    if not 0 < tile_size < min(image.shape[2:]):
        return image
    tops, lefts = (
        torch.linspace(0, side - tile_size, TILES_PER_SIDE).int().tolist()
        for side in image.shape[2:]
    )
    return torch.cat(
        [
            image[..., top : top + tile_size, left : left + tile_size]
            for top in tops
            for left in lefts
        ]
    )


class PerceptualLoss(nn.Module):
    """The content, style and total variation losses.

    The first two are relative to their targets' magnitudes, so one weighting suits any painting.
    """

    def __init__(
        self, styles: Sequence[str | Path], recipe: PerceptualRecipe, crop_size: int = 0
    ) -> None:
        """Compute the target Gram matrices of the image files `styles`.

        With `crop_size`, they are of crops of that size, so that they have the same border effects
        as the training crops.
        """
        super().__init__()
        require(styles, "name at least one style picture")
        mix = recipe.mix or (1.0,) * len(styles)
        require(
            len(mix) == len(styles),
            f"{format_parameter('mix')} has {len(mix)} weights for {len(styles)} styles",
        )
        images = [read_resized_image(path, recipe.size, enlarge=True) for path in styles]
        self.recipe = recipe
        self.vgg = VGG(recipe)
        self.settings = {  # by which a checkpoint identifies the styles
            "styles": [compute_pixel_sum(image) for image in images],
            "choice of paintings": hash_arrays(*images),
        }
        style_activations = [self.vgg(_extract_tiles(image, crop_size)) for image in images]
        for layer in STYLE_LAYERS:
            weighted_grams = [
                weight / sum(mix) * compute_gram_matrix(activations[layer])
                for weight, activations in zip(mix, style_activations, strict=True)
            ]
            self.register_buffer(layer, torch.stack(weighted_grams).sum(0), persistent=False)

    @torch.no_grad()
    def extract_content(self, images: Tensor) -> Tensor:
        """Return the content target for (B, 3, H, W) `images`."""
        return self.vgg(images, CONTENT_LAYER)[CONTENT_LAYER]

    def forward(
        self, images: Tensor, content: Tensor, running_grams: dict[str, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Return the total "loss" of `images`, and its "content" and "style" terms.

        `content` is from `extract_content`. With `running_grams`, the style loss is that of running
        means of the Gram matrices, which this updates. A few crops differ from the painting by
        chance, and penalising that teaches faint strokes.
        """
        activations = self.vgg(images)
        style_loss = self._compute_style_loss(activations, running_grams)
        content_loss = mse_loss(activations[CONTENT_LAYER], content) / content.square().mean()
        total_variation = images.diff(dim=2).abs().mean() + images.diff(dim=3).abs().mean()
        total = (
            content_loss
            + self.recipe.style_weight * style_loss
            + self.recipe.smoothness * total_variation
        )
        return {"loss": total, "content": content_loss, "style": style_loss}

    def _compute_style_loss(
        self, activations: dict[str, Tensor], running_grams: dict[str, Tensor] | None
    ) -> Tensor:
        layer_losses = []
        for layer in STYLE_LAYERS:
            gram = compute_gram_matrix(activations[layer])
            if running_grams is not None:
                current = gram.detach()
                running_grams[layer] = current.lerp(running_grams.get(layer, current), GRAM_DECAY)
                gram = gram + (running_grams[layer] - current)  # keeps this batch's gradient
            target = self.get_buffer(layer)
            layer_losses.append((gram - target).square().mean() / target.square().mean())
        return torch.stack(layer_losses).mean()
