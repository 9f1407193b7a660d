"""`embed` on a folder of images, with small untrained models, against transformers itself."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import eigenpack as ep
from eigenpack._text import images

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16}


def saved(network, folder):
    network.eval().save_pretrained(folder)
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    processor.save_pretrained(folder)
    return str(folder), network, processor


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    config = transformers.Dinov2Config(patch_size=8, **SIZES)
    return saved(transformers.Dinov2Model(config), tmp_path_factory.mktemp("dino"))


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, made = np.random.default_rng(0), {}
    for key in ("cats/a.PNG", "cats/b.bmp", "dogs/c.png"):
        (path := tmp_path / "photos" / key).parent.mkdir(parents=True, exist_ok=True)
        made[key] = Image.fromarray(rng.integers(256, size=(20, 30, 3), dtype=np.uint8))
        made[key].save(path)
    return made


def pixels(processor, photos):
    return processor(list(photos.values()), return_tensors="pt")["pixel_values"]


def test_a_folder_gives_the_models_vectors_and_names_a_damaged_image(dino, photos, tmp_path):
    folder, network, processor = dino
    (tmp_path / "photos/dogs/cut.png").write_bytes(
        (tmp_path / "photos/dogs/c.png").read_bytes()[:99]
    )
    (tmp_path / "photos/dogs/empty.jpg").touch()
    with pytest.warns(ep.Notice, match="2 file.*'dogs/cut.png', 'dogs/empty.jpg'.*cannot be read"):
        found = ep.embed("photos", model=folder)
    assert found.keys.tolist() == list(photos)
    assert found.metadata.to_pylist()[2] == {"folder": "dogs", "path": "photos/dogs/c.png"}
    expected = network(pixels(processor, photos)).pooler_output.detach()
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_classifiers_untrained_pooler_is_not_used(photos, tmp_path):
    config = transformers.ViTConfig(patch_size=8, intermediate_size=8, **SIZES)
    folder, network, processor = saved(
        transformers.ViTForImageClassification(config), tmp_path / "vit"
    )
    with torch.no_grad():
        expected = network.vit(pixels(processor, photos)).last_hidden_state[:, 0]
    np.testing.assert_allclose(ep.embed("photos", model=folder), expected, atol=1e-5)


def test_an_image_is_read_as_a_viewer_shows_it(dino, photos, tmp_path):
    image, turned = photos["dogs/c.png"], Image.Exif()
    turned[0x0112] = 6  # A viewer is to turn it a quarter clockwise.
    image.rotate(90, expand=True).save(tmp_path / "photos/dogs/turned.png", exif=turned)
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(tmp_path / "photos/clear.png")
    Image.new("I;16", (9, 9), 65_535).save(tmp_path / "photos/deep.png")
    Image.new("1", (1, 9000), 1).save(tmp_path / "photos/thin.png")
    Image.new("F", (9, 9), 1.0).save(tmp_path / "photos/float.tiff")
    found = ep.embed("photos", model=dino[0])
    np.testing.assert_allclose(found["float.tiff"], found["deep.png"], atol=1e-5)
    np.testing.assert_allclose(found["dogs/turned.png"], found["dogs/c.png"], atol=1e-5)
    np.testing.assert_allclose(found[["clear.png", "deep.png"]], found[["thin.png"] * 2], atol=1e-5)


def test_the_command_takes_the_image_model_by_itself(dino, photos, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "USUAL_IMAGE_MODEL", dino[0])
    assert cli("embed", "photos", "-o", "a.parquet", "--json").json()["model"] == dino[0]
    cli("topics", "a.parquet", "--report", "a.html")
    assert (tmp_path / "a.html").read_text().count('src="data:image/jpeg') == 3
    assert (
        "no use for split" in cli("embed", "photos", "-o", "b.parquet", "--split", fails=True).err
    )
    (tmp_path / "photos").rename(tmp_path / "moved")
    assert "are not found" in cli("topics", "a.parquet", "--report", "a.html").err


def test_a_folder_of_damaged_images_is_an_error(dino, tmp_path):
    (tmp_path / "a.png").write_text("no image")
    with pytest.raises(ep.InputError, match="None of the 1 image"):
        ep.embed(tmp_path, model=dino[0])
