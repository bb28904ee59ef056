"""Warnings about the parts of an FBX scene that are not converted. Materials report their own."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mocap.formats.fbx.blend_shapes import list_channels
from mocap.formats.fbx.skins import MAX_INFLUENCES
from mocap.formats.gltf.embedding import format_items

MIN_NOTICEABLE_WEIGHT = 0.01  # a joint with less moves a vertex by millimetres at most


def list_losses(scene: Any) -> list[str]:
    """Format one warning for each feature that is left out, with the names of its instances."""
    meshes = [node for node in scene.nodes if node.mesh]
    names_by_feature: dict[str, Iterable[str]] = {
        "cameras": _list_node_names(scene.cameras),
        "lights": _list_node_names(scene.lights),
        "curves and NURBS surfaces": _list_node_names(
            [*scene.line_curves, *scene.nurbs_curves, *scene.nurbs_surfaces]
        ),
        "constraints": (constraint.name for constraint in scene.constraints),
        "meshes without faces": (node.name for node in meshes if not node.mesh.num_triangles),
        "vertex colours": (node.name for node in meshes if node.mesh.vertex_color.exists),
        "UV sets after the first": (node.name for node in meshes if len(node.mesh.uv_sets) > 1),
        "geometry caches": (node.name for node in meshes if len(node.mesh.cache_deformers)),
        "skins after the first": (
            node.name for node in meshes if len(node.mesh.skin_deformers) > 1
        ),
        f"joint weights after a vertex's strongest {MAX_INFLUENCES}": (
            node.name for node in meshes if any(map(_has_excess_weights, node.mesh.skin_deformers))
        ),
        "in-between blend shapes": (
            channel.name
            for node in meshes
            for channel in list_channels(node.mesh)
            if len(channel.keyframes) > 1
        ),
        "blend shape animations": _list_animated_channels(scene),
    }
    losses = []
    for feature, names in names_by_feature.items():
        if unique_names := list(dict.fromkeys(names)):
            losses.append(f"{feature} are left out: {format_items(unique_names)}")
    return losses


def _list_node_names(attributes: Iterable[Any]) -> list[str]:
    return [node.name for attribute in attributes for node in attribute.instances]


def _has_excess_weights(deformer: Any) -> bool:
    if deformer.max_weights_per_vertex <= MAX_INFLUENCES:
        return False
    weighted_vertices = [
        np.fromiter(cluster.vertices, int)[
            np.fromiter(cluster.weights, float) >= MIN_NOTICEABLE_WEIGHT
        ]
        for cluster in deformer.clusters
    ]
    _, counts = np.unique(np.concatenate(weighted_vertices), return_counts=True)
    return bool((counts > MAX_INFLUENCES).any())


def _list_animated_channels(scene: Any) -> Iterator[str]:
    """Yield the name of each blend channel whose weight changes during a take."""
    channels = {channel.element_id for channel in scene.blend_channels}
    for layer in scene.anim_layers if channels else ():
        for animated in layer.anim_props:
            if animated.element.element_id in channels and any(
                curve and curve.min_value != curve.max_value for curve in animated.anim_value.curves
            ):
                yield animated.element.name
