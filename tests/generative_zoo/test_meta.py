import pytest
import torch
from torch.func import functional_call

import generative_zoo as zoo
from generative_zoo.models.dcgan import DCGAN
from generative_zoo.models.vae import VAE
from mocap.errors import InputError
from motionvae import RunOptions
from motionvae.draws import Draws
from motionvae.trainer.meta import compute_meta_gradients, run_inner_loop

IMAGE_SHAPE = [1, 28, 28]
FINITE_DIFFERENCE_STEP = 1e-9


@pytest.fixture
def float64_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def create_log_rate_factors(model):
    return torch.zeros(len(list(model.parameters())))


@pytest.mark.parametrize(
    ("model_class", "recipe", "inner_rate"),
    [
        (VAE, zoo.VAERecipe(hidden=6, latent=2), 0.01),
        (DCGAN, zoo.DCGANRecipe(width=2, noise=3), 0.002),
    ],
    ids=["vae", "dcgan"],
)
def test_only_second_order_gradient_matches_finite_differences(
    shapes, float64_default, model_class, recipe, inner_rate
):
    torch.manual_seed(0)
    model = model_class(recipe, IMAGE_SHAPE, shapes.classes)
    component = model.get_update_order()[-1]
    log_rate_factors = create_log_rate_factors(model).requires_grad_()
    parameters = dict(model.get_submodule(component).named_parameters(component))
    direction = {name: torch.randn_like(parameter) for name, parameter in parameters.items()}

    def run_task(algorithm):
        meta_recipe = zoo.MetaRecipe(algorithm, inner_steps=2, inner_rate=inner_rate)
        return compute_meta_gradients(
            model, shapes[:5], shapes[5:10], meta_recipe, log_rate_factors, Draws(0)
        )

    def compute_directional_derivative(algorithm):
        gradients, _ = run_task(algorithm)
        return sum((gradients[name] * direction[name]).sum() for name in parameters).item()

    def move_and_compute_loss(step):
        for name, parameter in parameters.items():
            parameter.data += step * direction[name]
        _, losses = run_task("maml")
        return losses[f"{component}_loss"].item()

    second_order = compute_directional_derivative("maml")
    first_order = compute_directional_derivative("first-order")
    forward_loss = move_and_compute_loss(FINITE_DIFFERENCE_STEP)
    backward_loss = move_and_compute_loss(-2 * FINITE_DIFFERENCE_STEP)
    expected = (forward_loss - backward_loss) / (2 * FINITE_DIFFERENCE_STEP)
    assert second_order == pytest.approx(expected, rel=1e-4)
    assert first_order != pytest.approx(expected, rel=1e-3)


def test_inner_loop_result_is_independent_of_second_order(shapes, float64_default):
    model = DCGAN(zoo.DCGANRecipe(width=2, noise=3), IMAGE_SHAPE, shapes.classes)
    arguments = (model, shapes[:5], zoo.MetaRecipe(inner_rate=0.1), create_log_rate_factors(model))
    torch.testing.assert_close(
        run_inner_loop(*arguments, Draws(0), second_order=False),
        run_inner_loop(*arguments, Draws(0), second_order=True),
    )


@pytest.mark.parametrize("inner", ["sgd", "rms"])
def test_inner_loop_lowers_loss(shapes, inner):
    model = VAE(zoo.VAERecipe(), IMAGE_SHAPE, shapes.classes)
    support = shapes[:5]
    recipe = zoo.MetaRecipe(inner=inner)
    adapted = run_inner_loop(model, support, recipe, create_log_rate_factors(model), Draws(0))
    adapted_loss = functional_call(model, adapted, ("autoencoder", support, Draws(0)))
    assert adapted_loss < model("autoencoder", support, Draws(0))


@pytest.mark.parametrize(
    ("kind", "algorithm"), [("vae", "maml"), ("dcgan", "reptile"), ("gan", "first-order")]
)
def test_meta_and_adapt_commands_each_write_new_model(
    run_cli, image_files, tmp_path, monkeypatch, kind, algorithm
):
    monkeypatch.chdir(tmp_path)
    meta_flags = f"--algorithm {algorithm} --steps 1 --tasks 2 --inner-steps 2 --adapt-steps 2"
    run_cli("zoo", kind, "-o", "start", "--steps", 2, "--batch", 8, "--quiet")
    run_cli("zoo", "meta", "--from", "start", "-o", "meta", *meta_flags.split())
    run_cli("zoo", "adapt", "meta", image_files[0].parent, image_files[1], "-o", "adapted")
    start, meta, adapted = (
        next(zoo.load(name).parameters()) for name in ("start", "meta", "adapted")
    )
    assert not torch.equal(start, meta)
    assert not torch.equal(meta, adapted)
    assert (tmp_path / "adapted/samples.png").exists()


@pytest.fixture
def adapt_first_parameter(shapes):
    """A function that adapts one small VAE, as if it was meta-trained with `stored_inner_steps`."""
    model = VAE(zoo.VAERecipe(hidden=6), IMAGE_SHAPE, shapes.classes)

    def adapt_model(stored_inner_steps, **changes):
        model.metadata = {"meta": {"inner_steps": stored_inner_steps}}
        return next(zoo.adapt(model, shapes[:5], **changes).parameters())

    return adapt_model


def test_adapt_ignores_stored_inner_steps(adapt_first_parameter):
    assert torch.equal(adapt_first_parameter(1), adapt_first_parameter(9))


def test_adapt_follows_adapt_steps(adapt_first_parameter):
    assert not torch.equal(adapt_first_parameter(1), adapt_first_parameter(1, adapt_steps=9))


def test_adapt_rejects_inner_steps(adapt_first_parameter):
    with pytest.raises(InputError, match="adapt_steps"):
        adapt_first_parameter(1, inner_steps=2)


@pytest.fixture(scope="module")
def trained_vae(shapes, tmp_path_factory):
    recipe = zoo.VAERecipe(steps=150, epochs=1)
    return zoo.train(recipe, shapes, tmp_path_factory.mktemp("vae"), RunOptions(quiet=True))


@pytest.fixture(scope="module")
def adapted_vae(trained_vae, shapes, tmp_path_factory):
    """`trained_vae`, adapted to the first shape, saved and reloaded."""
    directory = tmp_path_factory.mktemp("adapted")
    zoo.save(zoo.adapt(trained_vae, shapes[:1]), directory)
    return zoo.load(directory)


def test_adapted_vae_samples_resemble_its_shots(trained_vae, adapted_vae, shapes):
    error_before, error_after = (
        (model.sample(200, Draws(0)) - shapes[:1].values).square().mean()
        for model in (trained_vae, adapted_vae)
    )
    assert error_after < 0.8 * error_before


def test_adapted_vae_keeps_class_statistics(trained_vae, adapted_vae):
    assert torch.equal(adapted_vae.class_latents, trained_vae.class_latents)
