"""Writes the trained networks into a bundle as quantized ONNX graphs, and reads their weights back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from safetensors.torch import load_file, save_file
from torch import nn

from inkproof.arrays import Floats
from inkproof.imaging.canvas import to_network_input
from inkproof.inference.bundle import DETECTOR_FILE, NETWORK_FILE, SEGMENTER_FILE, WEIGHTS_FILE
from inkproof.inference.segmentation import INPUT_CHANNEL_COUNT, to_segmenter_batch
from inkproof.synthetic.materials import Materials
from inkproof.training.detector import DetectorNetwork
from inkproof.training.detector_data import generate_detector_batch
from inkproof.training.network import FusedNetwork
from inkproof.training.segmenter import SegmenterNetwork, generate_segmenter_batch
from inkproof.training.teacher import generate_canvas_pair

_RANGE_IMAGE_COUNT = 32  # on which the quantizer measures each layer's range


class Networks(nn.Module):
    """Attribute names are the prefixes of the keys in WEIGHTS_FILE."""

    def __init__(self, displacement: bool = True) -> None:
        super().__init__()
        self.network, self.segmenter, self.detector = FusedNetwork(displacement), SegmenterNetwork(), DetectorNetwork()

    def load_weights(self, bundle: Path) -> None:
        self.load_state_dict(load_file(bundle / WEIGHTS_FILE))

    def export_bundle(self, bundle: Path) -> None:
        bundle.mkdir(parents=True, exist_ok=True)
        # Kernels lose nothing that matters in 16 bits, but a normalization's variance might overflow them.
        weights = {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in self.state_dict().items()}
        save_file({name: tensor.contiguous() for name, tensor in weights.items()}, bundle / WEIGHTS_FILE)
        self.load_weights(bundle)  # the served graphs then come from exactly the stored weights
        materials = Materials.generate_synthetic(_RANGE_IMAGE_COUNT, np.random.default_rng(0))
        # The descriptor network stays in floating point up to the fusion, so that the displacements are exact.
        for network, channel_count, outputs, name, inputs, last_float_operator in (
            (self.network, 1, ["grid", "displacements"], NETWORK_FILE, _generate_canvas_inputs(), "Add"),
            (
                self.segmenter,
                INPUT_CHANNEL_COUNT,
                ["fraction"],
                SEGMENTER_FILE,
                _generate_crop_inputs(materials),
                "Relu",
            ),
            (self.detector, 1, ["boxes"], DETECTOR_FILE, _generate_page_inputs(materials), "Relu"),
        ):
            export_onnx(network, torch.zeros(1, channel_count, 160, 352), outputs, bundle / name)
            _quantize_graph(bundle / name, inputs, last_float_operator)


def export_onnx(
    network: nn.Module, example: torch.Tensor, output_names: list[str], path: Path, has_dynamic_size: bool = True
) -> None:
    shapes = ({2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},) if has_dynamic_size else None
    network = network.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    program = torch.onnx.export(
        network, (example,), input_names=["input"], output_names=output_names, dynamic_shapes=shapes, verbose=False
    )
    assert program is not None
    model = program.model_proto
    # The exporter records each node's source path, which does not belong in a bundle.
    for node in model.graph.node:
        node.ClearField("metadata_props")
    model.graph.ClearField("metadata_props")
    onnx.save(model, path)


class _CalibrationReader:
    def __init__(self, batches: Iterable[Floats]) -> None:
        self._feeds = ({"input": batch} for batch in batches)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _quantize_graph(path: Path, batches: Iterable[Floats], last_float_operator: str) -> None:
    """Convert the nodes between the first `last_float_operator` and the last ReLU to 8-bit integers."""
    model = onnx.load(path)
    operators = [node.op_type for node in model.graph.node]
    nodes = model.graph.node[operators.index(last_float_operator) + 1 : len(operators) - operators[::-1].index("Relu")]
    quantization.quantize_static(
        model,
        path,
        _CalibrationReader(batches),
        nodes_to_quantize=[node.name for node in nodes],
        per_channel=True,
        reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI, so all processors agree
        activation_type=quantization.QuantType.QUInt8,
    )


def _generate_canvas_inputs() -> Iterator[Floats]:
    rng = np.random.default_rng(0)
    return (to_network_input(generate_canvas_pair(rng)[0][:1]) for _ in range(_RANGE_IMAGE_COUNT))


def _generate_crop_inputs(materials: Materials) -> Iterator[Floats]:
    (batch,) = generate_segmenter_batch(materials, _RANGE_IMAGE_COUNT, np.random.default_rng(0))
    return (to_segmenter_batch(example[None, ..., :INPUT_CHANNEL_COUNT]) for example in batch)


def _generate_page_inputs(materials: Materials) -> Iterator[Floats]:
    pages, _, close_ups, _ = generate_detector_batch(materials, _RANGE_IMAGE_COUNT // 2, np.random.default_rng(0))
    return (image[None].astype(np.float32) for image in (*pages, *close_ups))
