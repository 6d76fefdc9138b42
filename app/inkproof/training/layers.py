"""The convolution blocks of which the three networks are built."""

from timm.models.resnet import BasicBlock
from torch import nn


def create_residual_block(in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    downsample = None
    if stride > 1:
        projection = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False)
        downsample = nn.Sequential(projection, nn.BatchNorm2d(out_channels))
    return BasicBlock(in_channels, out_channels, stride, downsample, dilation=dilation)


def create_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Module:
    """Return a convolution with batch normalization and ReLU."""
    padding = (kernel_size - 1) // 2 * dilation
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))
