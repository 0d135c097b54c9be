"""Writes a recipe as ONNX, with each of PyTorch's two exporters."""

import inspect
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from loadtest.model_folder import (
    EXPORTERS,
    RTOL,
    Arrays,
    ModelFolder,
    load_arrays,
    save_arrays,
)
from loadtest.models.recipe import Recipe
from loadtest.peer import OnnxRuntime


def export_onnx(recipe: Recipe, exporter: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    options: dict[str, object]
    module = recipe.module
    if exporter == "dynamo":
        if recipe.dynamo_module is not None:
            module = recipe.dynamo_module
        options = {"dynamic_shapes": _dynamic_shapes(recipe), "optimize": recipe.optimize}
    else:
        batched_outputs = {name: {0: "batch"} for name in recipe.output_names}
        options = {"dynamic_axes": {**recipe.dynamic_axes, **batched_outputs}}
    torch.onnx.export(
        module,
        tuple(recipe.example[name] for name in recipe.dynamic_axes),
        path,
        input_names=list(recipe.dynamic_axes),
        output_names=list(recipe.output_names),
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )
    model = onnx.load(path, load_external_data=False)
    _strip_provenance(model.graph)
    path.write_bytes(model.SerializeToString())


def export_folder(
    recipe: Recipe, folder: ModelFolder, exporters: Sequence[str] = EXPORTERS
) -> None:
    """Replaces `folder` with the exports, the sample requests and eager PyTorch's answers."""
    # Staged, so that a folder that exists is complete and checked.
    staging = ModelFolder(folder.path.with_name(f".{folder.path.name}.partial"))
    shutil.rmtree(staging.path, ignore_errors=True)
    staging.path.mkdir(parents=True)
    requests = dict(recipe.cases)
    for case, variants in recipe.variants.items():
        requests |= {staging.variant(case, n): inputs for n, inputs in enumerate(variants)}
    for case, inputs in requests.items():
        staging.inputs(case).parent.mkdir(exist_ok=True)
        save_arrays(staging.inputs(case), _to_numpy(inputs))
        save_arrays(staging.expected(case), _to_numpy(recipe.run_eagerly(inputs)))
    for exporter in exporters:
        export_onnx(recipe, exporter, staging.model(exporter))
        _check_export(staging, exporter, recipe.atol)
    shutil.rmtree(folder.path, ignore_errors=True)
    staging.path.rename(folder.path)


def _dynamic_shapes(recipe: Recipe) -> tuple[object, ...]:
    """The dynamic axes, nested as `forward` nests its arguments."""
    axes = (
        {axis: name for axis, name in axes.items() if name not in recipe.dynamo_fixes}
        for axes in recipe.dynamic_axes.values()
    )
    return tuple(inspect.signature(recipe.module.forward).bind(*axes).arguments.values())


def _to_numpy(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def _strip_provenance(graph: onnx.GraphProto) -> None:
    """Drops stack traces and the like, which hold local paths and outweigh a small model."""
    del graph.metadata_props[:]
    for value in (*graph.input, *graph.output, *graph.value_info):
        del value.metadata_props[:]
    for node in graph.node:
        del node.metadata_props[:]
        node.ClearField("doc_string")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip_provenance(attribute.g)


def _check_export(folder: ModelFolder, exporter: str, atol: float) -> None:
    """Exporters have bugs. Catches them here, where they cannot be taken for Stator's."""
    peer = OnnxRuntime(folder.model(exporter), optimize=False)  # The file as it was written.
    for case in folder.cases():
        outputs = peer.run(load_arrays(folder.inputs(case)))
        for name, expected in load_arrays(folder.expected(case)).items():
            np.testing.assert_allclose(
                outputs[name],
                expected,
                rtol=RTOL,
                atol=atol,
                err_msg=f"{folder.model(exporter)} is not the eager model on case {case}",
            )
