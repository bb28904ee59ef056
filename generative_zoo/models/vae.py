"""A VAE of images, trained on the exact ELBO."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from generative_zoo.data.image_sets import Images
from generative_zoo.models.base import ZooModel
from generative_zoo.options import VAERecipe
from motionvae.draws import Draws
from motionvae.models.gaussian import get_posterior_mean, sample_posterior

MAX_STORED_SHOTS = 100  # whose latents an adapted VAE keeps; each sample blends two
SHOT_NOISE_STD = 0.3  # added to that blend, in prior deviations; more would reach other classes
MAX_STATISTICS_IMAGES = 20_000  # whose latents give each class's mean and deviation
CLASS_TEMPERATURE = 0.7  # factor on that deviation for samples; more would reach other classes


class VAE(ZooModel):
    """A VAE with one hidden layer each way and a Bernoulli likelihood."""

    kind = "vae"
    recipe_type = VAERecipe
    class_latents: Tensor  # (classes, 2, latent): mean and deviation of each class's latents

    def __init__(self, recipe: VAERecipe, shape: list[int], classes: list[str]) -> None:
        super().__init__(recipe, shape, classes)
        image_size = math.prod(shape)
        encoder = nn.Sequential(
            nn.Flatten(),
            nn.Linear(image_size, recipe.hidden),
            nn.SiLU(),
            nn.Linear(recipe.hidden, 2 * recipe.latent),
        )
        decoder = nn.Sequential(
            nn.Linear(recipe.latent, recipe.hidden),
            nn.SiLU(),
            nn.Linear(recipe.hidden, image_size),
            nn.Unflatten(1, self.shape),
        )
        # One child module, so that both networks share a loss and an optimiser.
        self.autoencoder = nn.ModuleDict({"encoder": encoder, "decoder": decoder})
        self.register_buffer("class_latents", torch.zeros(len(classes), 2, recipe.latent))

    def encode(self, images: Tensor) -> Tensor:
        """Return the (B, 2 * latent) means and log-variances for (B, C, H, W) images in [0, 1]."""
        return self.autoencoder["encoder"](images)

    def decode(self, latents: Tensor) -> Tensor:
        """Return (B, C, H, W) images in [0, 1]."""
        return self.autoencoder["decoder"](latents).sigmoid()

    def _encode_mean(self, images: Tensor) -> Tensor:
        return get_posterior_mean(self.encode(images))

    def forward(self, component: str, batch: Images, draws: Draws) -> Tensor:
        """Return the loss in nats per image, with the KL weighted by `recipe.beta`."""
        images = batch.values
        noise = draws.normal(len(images), self.recipe.latent)
        latents, kl = sample_posterior(self.encode(images), noise)
        logits = self.autoencoder["decoder"](latents)
        total_error = binary_cross_entropy_with_logits(logits, images, reduction="sum")
        reconstruction = total_error / len(images)
        self._loss_terms = {"reconstruction": reconstruction.detach(), "kl": kl.detach().mean()}
        return reconstruction + self.recipe.beta * kl.mean()

    def get_loss_terms(self) -> dict[str, Tensor]:
        return self._loss_terms

    def validate(self, batch: Images, draws: Draws) -> dict[str, Tensor]:
        loss = self("autoencoder", batch, draws)
        return {"autoencoder_loss": loss, **self._loss_terms}

    @torch.no_grad()
    def update_statistics(self, images: Images, draws: Draws) -> None:
        """Recompute `class_latents` from `images`."""
        images = images[:: 1 + len(images) // MAX_STATISTICS_IMAGES]
        latents = self._encode_mean(images.values)
        for label in images.labels.unique():
            std, mean = torch.std_mean(latents[images.labels == label], 0, correction=0)
            self.class_latents[label] = torch.stack([mean, std])

    @torch.no_grad()
    def update_statistics_for_shots(self, shots: Images, draws: Draws) -> None:
        """Store the shots' latents to sample around: a few steps barely change prior samples."""
        self.metadata["shots"] = self._encode_mean(shots[:MAX_STORED_SHOTS].values).tolist()

    def sample(self, count: int, draws: Draws, label: str | None = None) -> Tensor:
        noise = draws.normal(count, self.recipe.latent)
        if label is not None:
            mean, std = self.class_latents[self.get_class_index(label)]
            return self.decode(mean + CLASS_TEMPERATURE * std * noise)
        if "shots" not in self.metadata:
            return self.decode(noise)
        shot_latents = noise.new_tensor(self.metadata["shots"])
        first = shot_latents[draws.below(len(shot_latents), count)]
        second = shot_latents[draws.below(len(shot_latents), count)]
        return self.decode(first.lerp(second, draws.uniform(count, 1)) + SHOT_NOISE_STD * noise)

    def sample_variations(
        self, image: Tensor, count: int, draws: Draws, spread: float = 0.5
    ) -> Tensor:
        """Draw `count` images like the (C, H, W) `image`. `spread` is in prior deviations."""
        noise = draws.normal(count, self.recipe.latent)
        return self.decode(self._encode_mean(image[None]) + spread * noise)

    def interpolate(self, first: Tensor, last: Tensor, count: int) -> Tensor:
        """Decode `count` images along the latent line between two (C, H, W) images."""
        start, end = self._encode_mean(torch.stack([first, last]))
        weights = torch.linspace(0, 1, count, device=start.device)
        return self.decode(start.lerp(end, weights[:, None]))
