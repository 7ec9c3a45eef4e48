import pytest

from certify.art.brain.evolution import train_brain
from certify.art.folders import Collection
from certify.art.recipe import load_recipe
from certify.art.training import train_cnn
from tests.support.gallery import make_gallery


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    return make_gallery(tmp_path_factory.mktemp("gallery"))


@pytest.fixture(scope="session")
def cnn_file(gallery, tmp_path_factory):
    out = tmp_path_factory.mktemp("cnn") / "model"
    recipe = load_recipe("resnet20", epochs=12, batch=12, learning_rate=0.03)
    train_cnn(Collection.read(gallery / "train"), None, "resnet20", recipe, out)
    return out


@pytest.fixture(scope="session")
def brain_file(gallery, tmp_path_factory):
    out = tmp_path_factory.mktemp("brain") / "model"
    train_brain(Collection.read(gallery / "train"), "stripes", out, generations=2, population=6)
    return out
