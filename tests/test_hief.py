import dataclasses
import functools

import jax
import numpy as np
import pytest

import ecx
from ecx.cli.main import main
from ecx.layers.turns import TurnFeatures
from ecx.models.hief import HiefNetwork
from tests.media_files import tone, write_audio, write_video
from tests.tiny import flat_scores, write_records


def batch_of(frame_shape):
    random = np.random.default_rng(0)
    shapes = {"unit_text": (4, 5), "unit_audio": (4, 6), "unit_frames": (4, *frame_shape)}
    masks = {"unit_has_text": (4,), "unit_has_audio": (4,), "unit_has_frame": (4, *frame_shape[:2])}
    return (
        {key: random.random(shape, np.float32) for key, shape in shapes.items()},
        {key: np.ones(shape, bool) for key, shape in masks.items()}
        | {"unit_sequence": np.zeros(4, np.int32), "unit_identity": np.arange(4, dtype=np.uint32)},
    )


def forecast_gradients(features, rest, **settings):
    """Of the forecast made at the third clip, by the weights and by the features."""
    network = HiefNetwork(TurnFeatures(pools_frames=False), classes=3, width=8, heads=2, **settings)
    shapes = jax.eval_shape(network.init, jax.random.key(0), features | rest)["params"]
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda each: np.float32(random.normal(0, 0.3, each.shape)), shapes)

    def forecast(params, features):
        return network.apply({"params": params}, features | rest)["unit_forecast_logits"][2, 0]

    return jax.device_get(jax.jit(jax.grad(forecast, argnums=(0, 1)))(params, features))


@pytest.mark.parametrize(
    ("intra", "inter", "clips"),
    [
        ("transformer", "lstm_transformer", (1, 2, 3)),
        ("average", "transformer", (1, 3)),
        ("average", "average", (2,)),
    ],
)
def test_each_input_and_each_fusion_block_counts_and_the_fourth_clip_never(intra, inter, clips):
    features, rest = batch_of((3, 2, 7))
    rest["unit_has_frame"][1, 0, 1] = False
    weights, inputs = forecast_gradients(features, rest, intra_fusion=intra, inter_fusion=inter, clips=clips)
    read = np.isin([1, 2, 3, 4], clips)
    assert (
        inputs["unit_text"].any(axis=-1).tolist()
        == inputs["unit_audio"].any(axis=-1).tolist()
        == read.tolist()
    )
    np.testing.assert_array_equal(
        inputs["unit_frames"].any(axis=-1), read[:, None, None] & rest["unit_has_frame"]
    )
    assert ({"view_fusion", "modality_fusion"} <= weights.keys()) == (intra == "transformer")
    assert ("clip_fusion" in weights) == (inter != "average")
    del weights["emotion_head"]
    assert all(leaf.any() for leaf in jax.tree.leaves(weights))


@pytest.mark.parametrize("backbone", ["resnet18", "i3d"])
def test_a_backbone_gets_gradients_from_pixels(backbone, monkeypatch):
    monkeypatch.setattr("ecx.models.hief.Augment", functools.partial(ecx.models.hief.Augment, crop=32))
    weights, _ = forecast_gradients(*batch_of((1, 2, 36, 36, 3)), backbone=backbone, inter_fusion="average")
    assert all(leaf.any() and np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights["backbone0"]))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    from tests.media_models import tiny_vit, tiny_whisper

    folder = tmp_path_factory.mktemp("clips")
    tiny_vit(folder / "vit")
    tiny_whisper(folder / "whisper")
    write_video(folder / "low.mp4", 6, tone(0.3, hertz=200))
    write_video(folder / "silent.mp4", 3)
    write_audio(folder / "high.wav", tone(0.3, hertz=3000))
    return folder


@pytest.mark.xdist_group("clips")
@pytest.mark.parametrize("model", ["hief", "txl"])
def test_a_model_trains_predicts_and_streams_from_media_without_text(model, clips, tiny_config, capsys):
    units = [
        {"speaker": "A", "video": str(clips / "low.mp4"), "emotion": "calm"},
        {"speaker": "B", "audio": str(clips / "high.wav"), "emotion": "alarmed"},
        {"speaker": "A", "video": str(clips / "silent.mp4"), "emotion": "calm"},
    ]
    data = write_records(clips / "data.jsonl", [{"units": units}] * 4)
    encoders = {
        "audio_encoder": clips / "whisper",
        "image_encoder": clips / "vit",
        "frames": 2,
        "tune_layers": 0,
    }
    config = tiny_config(model, data=data, modalities="audio,video", **encoders)
    ecx.train(config if model == "hief" else dataclasses.replace(config, knowledge=False))
    predictor = ecx.load(config.workdir)
    stream = predictor.stream()
    streamed = [stream.push(**{key: unit[key] for key in unit if key != "emotion"}) for unit in units]
    assert flat_scores([{"units": streamed}]) == pytest.approx(
        flat_scores(predictor.predict({"units": units})), abs=1e-3
    )
    assert streamed[0]["scores"] != streamed[2]["scores"]

    broken = write_records(
        clips / "broken.jsonl", [{"units": units}] * 3 + [{"units": [{"video": "gone.mp4"}]}]
    )
    flags = [f"--{name}={value}" for name, value in encoders.items()]
    assert (
        main(
            [
                "train",
                f"--model={model}",
                f"--data={broken}",
                f"--workdir={clips / model}",
                "--modalities=video",
                *flags,
            ]
        )
        == 1
    )
    assert "gone.mp4" in capsys.readouterr().err
    assert not (clips / model / "checkpoints").exists()
