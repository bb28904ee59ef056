import torch

from envs.neighbours import neighbours


def test_neighbours_are_nearest_others_within_range(bundled_character):
    positions = torch.tensor([[0.0, 0], [0, 3], [1, 0], [50, 0]])
    nearest = neighbours(bundled_character.start(4)._replace(position=positions), 3, 5.0)
    assert nearest.offsets[0].tolist() == [[1, 0], [0, 3], [0, 0]]
    assert nearest.present.sum(1).tolist() == [2, 2, 2, 0]
