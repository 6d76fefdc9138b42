"""The fused-feature CNN: a small residual network, with displacement features fused in after the first pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from inkproof.training.layers import create_conv_block, create_residual_block

# Within this margin of a tie the displacement ramps to zero, so that rounding cannot flip its sign across machines.
_TIE_MARGIN = 0.05


def pool_with_displacement(maps: Tensor, filter_count: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the 2x2 maxima and, for the first `filter_count` maps, their offsets (Zheng et al., ICDAR 2019).

    An offset is -1 for left or top, and 1 for right or bottom.
    """
    selected_maps = maps.detach()[:, :filter_count]
    columns, rows = functional.max_pool2d(selected_maps, (2, 1)), functional.max_pool2d(selected_maps, (1, 2))
    horizontal = (columns[..., 1::2] - columns[..., ::2]) / _TIE_MARGIN
    vertical = (rows[..., 1::2, :] - rows[..., ::2, :]) / _TIE_MARGIN
    return functional.max_pool2d(maps, 2), horizontal.clamp(-1, 1), vertical.clamp(-1, 1)


DESCRIPTOR_SIZE = 96
_DISPLACEMENT_FILTER_COUNT = 8


class FusedNetwork(nn.Module):
    def __init__(self, displacement: bool = True) -> None:
        super().__init__()
        stem_channels, body_channels, head_channels = 32, 96, 192
        self.displacement = displacement
        self.conv1, self.bn1 = nn.Conv2d(1, stem_channels, 7, 2, 3, bias=False), nn.BatchNorm2d(stem_channels)
        self.fuse = nn.Conv2d(2 * _DISPLACEMENT_FILTER_COUNT, stem_channels, 1, bias=False)
        nn.init.zeros_(self.fuse.weight)
        self.blocks = nn.Sequential(
            create_residual_block(stem_channels, stem_channels), create_residual_block(stem_channels, body_channels, 2)
        )
        self.context = create_conv_block(body_channels, body_channels, dilation=2)
        self.describe = nn.Sequential(
            create_conv_block(body_channels, head_channels, 1), nn.Conv2d(head_channels, DESCRIPTOR_SIZE + 1, 1)
        )

    def forward(self, canvas: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 1, H, W) canvases to a grid of (B, H/8, W/8) cells, and the displacements.

        A cell holds a descriptor, and then the logit that the line is uniform: of constant width and intensity.
        """
        pooled, horizontal, vertical = pool_with_displacement(self.conv1(canvas), _DISPLACEMENT_FILTER_COUNT)
        # Normalising after the pooling does a quarter of the work.
        pooled = functional.relu(self.bn1(pooled), inplace=True)
        displacements = torch.cat([horizontal, vertical], 1)
        maps = self.blocks(pooled + self.fuse(displacements) if self.displacement else pooled)
        return self.describe(maps + self.context(maps)).permute(0, 2, 3, 1), displacements
