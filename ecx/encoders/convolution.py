"""The convolution and norm that ResNet-18 and I3D are built from."""

import math

import jax
from flax import linen as nn


class NormedConvolution(nn.Module):
    """Batch norm would tie an item's output to its batch, so this has group norm or a plain affine map."""

    features: int
    kernel: tuple[int, ...]
    stride: int = 1
    folded: bool = False
    """Whether the norm is a pretrained batch norm, with its statistics folded into a scale and a shift."""

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        outputs = nn.Conv(
            self.features,
            self.kernel,
            self.stride,
            padding=[(side // 2, side // 2) for side in self.kernel],
            use_bias=False,
            kernel_init=nn.initializers.he_normal(),
            name="convolution",
        )(inputs)
        if not self.folded:
            return nn.GroupNorm(math.gcd(self.features, 8), epsilon=1e-5, name="norm")(outputs)
        scale = self.param("scale", nn.initializers.ones, (self.features,))
        return outputs * scale + self.param("shift", nn.initializers.zeros, (self.features,))
