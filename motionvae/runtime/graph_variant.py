"""The options that choose among the traced graphs of one step."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GraphVariant:
    """What a traced graph includes. A graph has no branches, so each choice is another graph."""

    batched: bool = False  # accept any batch size; otherwise exactly one character
    use_skills: bool = False  # include styles and actions
    use_terrain: bool = False  # include terrain adaptation and the response to a pushed root
    include_pose: bool = True  # output the joint transforms, besides the state, root and contacts

    @property
    def example_batch_size(self) -> int:
        """The batch size to trace with. The exporters take a dimension of size 1 as fixed."""
        return 2 if self.batched else 1


FULL_VARIANT = GraphVariant(batched=True, use_skills=True, use_terrain=True)
