"""The towers against PyTorch, and the trainable backbones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

pytest.importorskip("torch")

from benchmarks.extraction_peer import TorchAudio, TorchImages
from data_pipelines.media.mel import log_mel
from data_pipelines.records import Unit
from ecx.encoders.clip import is_paired_encoder
from ecx.encoders.i3d import I3D
from ecx.encoders.images import ImageEncoder
from ecx.encoders.media import AudioFeatures, PairedTextFeatures
from ecx.encoders.resnet import ResNet18
from ecx.layers.augment import Augment
from tests.hub import require_hub
from tests.media_files import tone, write_audio
from tests.media_models import WORDS, tiny_paired, tiny_vit, tiny_whisper, torch, transformers

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)


def noise(seconds):
    return tone(seconds) * np.random.default_rng(1).uniform(0, 1, round(seconds * 16_000)).astype(np.float32)


@pytest.mark.parametrize("family", ["vit", "clip", "siglip"])
def test_image_towers_match_transformers(tmp_path, family):
    tiny_vit(tmp_path) if family == "vit" else tiny_paired(tmp_path, family)
    encoder, expected = ImageEncoder(str(tmp_path), "float32"), TorchImages(str(tmp_path)).encode(PICTURES)
    np.testing.assert_allclose(encoder.encode(PICTURES), expected, atol=1e-4)
    assert encoder.width == expected.shape[1]
    assert is_paired_encoder(str(tmp_path)) == (family != "vit")


def test_resnet_matches_pytorch(tmp_path):
    from safetensors.torch import save_file

    generator, weights = torch.Generator().manual_seed(0), {}

    def add(convolution, norm, outputs, inputs, side):
        weights[f"{convolution}.weight"] = (
            torch.randn(outputs, inputs, side, side, generator=generator) / side / inputs**0.5
        )
        for name, centre in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            weights[f"{norm}.{name}"] = centre + torch.rand(outputs, generator=generator) - 0.5

    add("conv1", "bn1", 64, 3, 7)
    for stage, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        for block, layer in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            prefix = f"layer{stage}.{block}"
            add(
                f"{prefix}.conv{layer}",
                f"{prefix}.bn{layer}",
                width,
                inputs if block + layer == 1 else width,
                3,
            )
        if stage > 1:
            add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, inputs, 1)
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    pictures = np.tile(PICTURES, (1, 2, 2, 1))
    expected = TorchImages(str(tmp_path)).encode(pictures)
    np.testing.assert_allclose(ImageEncoder(str(tmp_path)).encode(pictures), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_text_towers_match_transformers_and_window_long_texts(tmp_path, family):
    model, room = tiny_paired(tmp_path, family), 18 if family == "clip" else 19

    def expected(words):
        ids = [2] * (family == "clip") + [WORDS.index(word) for word in words] + [1]
        return model.get_text_features(torch.tensor([ids + [1] * (20 - len(ids))])).pooler_output[0].numpy()

    long = list("abcde" * 8)[: 2 * room]
    texts = ["a c b", " ".join(long), " "]
    short, windowed, empty = (
        a["features"] for a in PairedTextFeatures(str(tmp_path), "float32").extract(texts)
    )
    np.testing.assert_allclose(short, expected("acb"), atol=2e-3)
    np.testing.assert_allclose(windowed, (expected(long[:room]) + expected(long[room:])) / 2, atol=2e-3)
    assert empty.shape == short.shape and not empty.any()


@pytest.mark.parametrize("bands", [80, 128])
def test_log_mel_matches_transformers(bands):
    extractor = transformers.WhisperFeatureExtractor(bands)
    expected = extractor(noise(0.99), sampling_rate=16_000, max_length=16_000).input_features[0].T
    np.testing.assert_allclose(log_mel(noise(0.99), bands), expected, atol=1e-3)


def test_whisper_matches_transformers_on_a_full_window(tmp_path):
    encoder, samples = tiny_whisper(tmp_path).encoder, np.round(noise(2) * 32768) / 32768
    outputs = encoder(torch.tensor(log_mel(samples, 80).T[None]), output_hidden_states=True)
    levels = [outputs.hidden_states[1], outputs.hidden_states[2], outputs.last_hidden_state]
    expected = np.ravel([[level[0].numpy().mean(axis=0), level[0].numpy().std(axis=0)] for level in levels])
    (found,) = AudioFeatures(str(tmp_path), "float32").extract(
        [Unit(audio=write_audio(tmp_path / "a.wav", samples))]
    )
    np.testing.assert_allclose(found["features"], expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("checkpoint", ["random", "openai/whisper-tiny"])
def test_whisper_on_the_real_length_matches_pytorch_without_padding(tmp_path, checkpoint):
    lengths = [1.0]
    if checkpoint == "random":
        tiny_whisper(checkpoint := str(tmp_path))
        lengths = [0.01, 0.73, 4.9]
    require_hub(checkpoint)
    units = [Unit(audio=write_audio(tmp_path / f"{seconds}.wav", noise(seconds))) for seconds in lengths]
    found = [arrays["features"] for arrays in AudioFeatures(checkpoint, "float32").extract(units)]
    np.testing.assert_allclose(found, TorchAudio(checkpoint, batch=1).extract(units), rtol=3e-3, atol=3e-3)


@pytest.mark.parametrize(
    ("backbone", "shape", "width", "millions"), [(ResNet18(), (), 512, 11.18), (I3D(), (4,), 1024, 12.29)]
)
def test_backbones_have_their_published_size_and_keep_items_apart(backbone, shape, width, millions):
    random = np.random.default_rng(0)
    pixels = random.uniform(size=(2, *shape, 32, 32, 3)).astype(np.float32)
    shapes = jax.eval_shape(backbone.init, jax.random.key(0), pixels)
    assert list(shapes) == ["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) / 1e6 == pytest.approx(millions, abs=0.01)
    variables = jax.tree.map(lambda leaf: random.random(leaf.shape, np.float32) - 0.5, shapes)
    apply = jax.jit(backbone.apply)
    outputs, changed = apply(variables, pixels), apply(variables, np.stack([pixels[0], 1 - pixels[1]]))
    assert outputs.shape == (2, width)
    assert np.array_equal(outputs[0], changed[0]) and not np.allclose(outputs[1], changed[1])


def test_augmentation_follows_the_clip():
    ramp = np.broadcast_to(np.arange(64, 128, 4, dtype=np.uint8)[:, None], (8, 3, 16, 16, 3))
    identity = np.arange(8, dtype=np.uint32)
    np.testing.assert_allclose(Augment(12).apply({}, ramp, identity), ramp[:, :, 2:14, 2:14] / 255, atol=1e-6)
    augment = jax.jit(
        lambda seed, ids: Augment(12).apply({}, ramp, ids, rngs={"dropout": jax.random.key(seed)})
    )
    clips = np.asarray(augment(0, identity))
    assert (clips == clips[:, :1]).all()
    assert np.array_equal(augment(0, identity[::-1]), clips[::-1])
    assert not jnp.allclose(augment(1, identity), clips)
    assert len(np.unique(clips.mean(axis=(1, 2, 3, 4)))) == 8
    assert set(np.sign(clips[:, 0, 0, -1, 0] - clips[:, 0, 0, 0, 0])) == {-1, 1}
