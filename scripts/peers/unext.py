"""UNeXt-S, 253,561 parameters: our own implementation, from the description in J. M. J. Valanarasu and V. M. Patel,
"UNeXt: MLP-based rapid medical image segmentation network", MICCAI 2022."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def shifted(x: Tensor, axis: int) -> Tensor:
    """Move five groups of channels by -2 to 2 pixels along `axis` (1: rows, 2: columns) of B x H x W x C."""
    padded = F.pad(x, (0, 0, 0, 0, 2, 2) if axis == 1 else (0, 0, 2, 2))
    groups = padded.chunk(5, dim=3)
    return torch.cat([group.narrow(axis, 4 - index, x.shape[axis]) for index, group in enumerate(groups)], dim=3)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class TokenBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.last_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.permute(0, 2, 3, 1)
        mixed = self.first(shifted(self.norm(tokens), 1))
        mixed = F.gelu(self.depthwise(mixed.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        return self.last_norm(tokens + self.second(shifted(mixed, 2))).permute(0, 3, 1, 2)


class UNeXtS(nn.Module):
    def __init__(self, classes: int = 1) -> None:
        super().__init__()
        double = nn.Upsample(scale_factor=2.0, mode="bilinear")

        def stage(inputs: int, outputs: int, resize: nn.Module) -> nn.Module:
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), resize, nn.ReLU(True)
            )

        def token_stage(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), ChannelNorm(outputs), TokenBlock(outputs))

        self.encoder = nn.ModuleList(
            [stage(*widths, nn.MaxPool2d(2)) for widths in ((3, 8), (8, 16), (16, 32))]
            + [token_stage(32, 64), token_stage(64, 128)]
        )
        self.decoder = nn.ModuleList(stage(width, width // 2, double) for width in (128, 64, 32, 16))
        self.decoder_tokens = nn.ModuleList([TokenBlock(64), TokenBlock(32), nn.Identity(), nn.Identity()])
        self.head = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), double, nn.ReLU(True), nn.Conv2d(8, classes, 1))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for layer in self.encoder:
            x = layer(x)
            skips.append(x)
        for layer, tokens, skip in zip(self.decoder, self.decoder_tokens, skips[-2::-1], strict=True):
            x = tokens(layer(x) + skip)
        return self.head(x)
