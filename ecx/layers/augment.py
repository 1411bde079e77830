"""Random crop, lighting and flip, which follow the clip and not its place in the batch."""

import jax
import jax.numpy as jnp
from flax import linen as nn


class Augment(nn.Module):
    """Without a `dropout` key it takes the central crop and changes nothing else."""

    crop: int = 112
    lighting: float = 0.2
    """Brightness and contrast are each scaled by up to this fraction."""

    @nn.compact
    def __call__(self, pixels: jax.Array, identity: jax.Array) -> jax.Array:
        """[clips, ..., height, width, 3], uint8 or in [0, 1], to [clips, ..., crop, crop, 3] in [0, 1].

        `identity` is uint32 and has the leading axes of `pixels`. All pictures under one are treated alike.
        """
        spare = [side - self.crop for side in pixels.shape[-3:-1]]
        if not self.has_rng("dropout"):
            return self._cropped(pixels, [side // 2 for side in spare])
        key = self.make_rng("dropout")

        def augment(clip: jax.Array, number: jax.Array) -> jax.Array:
            corner_key, flip_key, light_key = jax.random.split(jax.random.fold_in(key, number), 3)
            clip = self._cropped(clip, list(jax.random.randint(corner_key, (2,), 0, jnp.array(spare) + 1)))
            clip = jnp.where(jax.random.bernoulli(flip_key), clip[..., ::-1, :], clip)
            brightness, contrast = 1 + self.lighting * jax.random.uniform(light_key, (2,), minval=-1)
            grey = clip.mean(axis=(-3, -2, -1), keepdims=True)
            return jnp.clip(brightness * (grey + contrast * (clip - grey)), 0, 1)

        clips = jax.vmap(augment)(pixels.reshape(-1, *pixels.shape[identity.ndim :]), identity.ravel())
        return clips.reshape(identity.shape + clips.shape[1:])

    def _cropped(self, pixels: jax.Array, corner: list) -> jax.Array:
        for axis, start in enumerate(corner, pixels.ndim - 3):
            pixels = jax.lax.dynamic_slice_in_dim(pixels, start, self.crop, axis)
        return pixels / 255 if pixels.dtype == jnp.uint8 else pixels
