from envs.evaluation.evaluate import create_evaluator
from envs.tasks.random_walk import RandomWalk


def test_gait_fractions_are_within_factor_of_two_of_data(bundled_character):
    evaluator = create_evaluator(bundled_character)
    evaluator.choose_sample_size = lambda *_, **__: 48
    metrics = RandomWalk.measure(evaluator)
    for gait, fraction in bundled_character.coverage.shares.items():
        assert 50 * fraction < metrics[gait] < 200 * fraction, gait
