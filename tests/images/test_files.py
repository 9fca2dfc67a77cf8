import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from flowzoo.errors import FlowzooError
from flowzoo.images.files import holds_images, read_images, write_images
from flowzoo.images.pixels import to_pixels

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 3, 5, 6), dtype=np.uint8)


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **options)
    return path


def test_a_folder_of_classes(tmp_path):
    save(tmp_path / "dog/b.PNG", Image.fromarray(PIXELS[0].transpose(1, 2, 0)))
    save(tmp_path / "cat/z.jpeg", Image.new("L", (6, 5), 128))
    save(tmp_path / "dog/a.png", Image.new("L", (6, 5), 7))
    save(tmp_path / ".cache/c.png", Image.new("L", (1, 1)))
    (tmp_path / "dog/._a.png").write_text("hidden")
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    (tmp_path / "notes.txt").write_text("not an image")
    images = read_images(tmp_path)
    assert images.names == ["cat/z.jpeg", "dog/a.png", "dog/b.PNG"]
    assert (images.labels.tolist(), images.classes) == ([0, 1, 1], ["cat", "dog"])
    assert (images.pixels[0] == 128).all() and (images.pixels[1] == 7).all()
    np.testing.assert_array_equal(images.pixels[2], PIXELS[0])


def palette(colour):
    picture = Image.new("P", (1, 1), 1)
    picture.putpalette([0, 0, 0, *colour])
    return picture


@pytest.mark.parametrize(
    ("picture", "options", "expected"),
    [
        (Image.new("1", (1, 1), 1), {}, [255]),
        (Image.new("I;16", (1, 1), 100 * 257), {}, [100]),
        (Image.new("LA", (1, 1), (0, 51)), {}, [204]),
        (Image.new("RGBA", (1, 1), (255, 0, 100, 51)), {}, [255, 204, 224]),
        (palette((10, 20, 30)), {}, [10, 20, 30]),
        (palette((9, 9, 9)), {}, [9]),
        (palette((10, 20, 30)), {"transparency": 1}, [255]),
    ],
)
def test_modes(tmp_path, picture, options, expected):
    images = read_images(save(tmp_path / "a.png", picture, **options))
    assert images.pixels.ravel().tolist() == expected
    assert (images.names, images.labels) == (["a.png"], None)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn clockwise
    path = save(tmp_path / "a.png", Image.fromarray(PIXELS[0, 0]), exif=exif)
    np.testing.assert_array_equal(read_images(path).pixels[0, 0], np.rot90(PIXELS[0, 0], -1))


def test_mixed_and_large_sizes_need_resizing(tmp_path):
    save(tmp_path / "a.png", Image.new("L", (4, 4), 10))
    large = save(tmp_path / "b.png", Image.new("L", (600, 500), 20))
    with pytest.raises(FlowzooError, match=r"b\.png is 500×600.*data\.resize=32"):
        read_images(tmp_path)
    with pytest.raises(FlowzooError, match=r"limit.*data\.resize"):
        read_images(large)
    pixels = read_images(tmp_path, size=(2, 3)).pixels
    assert pixels.tolist() == [[[[10] * 3] * 2], [[[20] * 3] * 2]]


def test_faulty_folders(tmp_path):
    with pytest.raises(FlowzooError, match="no such file"):
        read_images(tmp_path / "absent")
    with pytest.raises(FlowzooError, match="no PNG or JPEG"):
        read_images(tmp_path)
    path = save(tmp_path / "cut.png", Image.fromarray(PIXELS[0, 0]))
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(FlowzooError, match=r"cut\.png: it is damaged"):
        read_images(tmp_path)
    save(tmp_path / "other.bmp", Image.new("L", (1, 1)))
    with pytest.raises(FlowzooError, match=r"other\.bmp is neither"):
        read_images(tmp_path)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(arrays(np.uint8, (2, 3, 4, 5)), st.sampled_from([np.float16, np.float32, np.float64]))
def test_every_spelling_of_an_array(pixels, dtype):
    for array in (pixels.astype(int), pixels.transpose(0, 2, 3, 1), (pixels / 255).astype(dtype)):
        np.testing.assert_array_equal(to_pixels(array, "x"), pixels)
    np.testing.assert_array_equal(to_pixels(pixels[:, 0], "x"), pixels[:, :1])


@pytest.mark.parametrize("value", [0.5, -1, 256, 3.5, np.nan, np.inf])
def test_other_values_are_refused(value):
    with pytest.raises(FlowzooError, match=r"mine: .* not an 8-bit grey level"):
        to_pixels(np.full((1, 2, 2), value), "mine")


def test_shapes():
    assert to_pixels(np.zeros((0, 4, 5)), "x").shape == (0, 1, 4, 5)
    for shape in [(4, 4), (2, 5, 5, 5), (2, 0, 3)]:
        with pytest.raises(FlowzooError, match="has shape"):
            to_pixels(np.zeros(shape), "x")


def test_archives(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, masks=PIXELS * 0, images=PIXELS, labels=[7, 3, 7, 10])
    images = read_images(path)
    np.testing.assert_array_equal(images.pixels, PIXELS)
    assert (images.labels.tolist(), images.classes) == ([1, 0, 1, 2], ["3", "7", "10"])
    assert read_images(path, size=(2, 3)).pixels.shape == (4, 3, 2, 3)
    np.savez(path, first=PIXELS, second=PIXELS)
    with pytest.raises(FlowzooError, match=r"first.*second.*'images'"):
        read_images(path)
    np.savez(path, images=PIXELS.astype(object))
    with pytest.raises(FlowzooError, match="pickled"):
        read_images(path)


def test_holds_images(tmp_path):
    np.save(tmp_path / "table.npy", np.zeros((2, 2)))
    write_images(PIXELS, tmp_path / "images.npy")
    np.testing.assert_array_equal(read_images(tmp_path / "images.npy").pixels, PIXELS)
    names = ["", "images.npy", "a.JPG", "a.npz", "table.npy", "absent.npy", "a.csv"]
    assert [holds_images(tmp_path / name) for name in names] == [True] * 4 + [False] * 3


def test_grid(tmp_path):
    write_images(PIXELS, tmp_path / "grid.png", columns=3)
    with Image.open(tmp_path / "grid.png") as picture:
        grid = np.asarray(picture).transpose(2, 0, 1)
    zoom = 21
    assert grid.shape == (3, 2 * 5 * zoom + 2, 3 * 6 * zoom + 4)
    np.testing.assert_array_equal(grid[:, 5 * zoom + 2 :: zoom, : 6 * zoom : zoom], PIXELS[3])
    with pytest.raises(FlowzooError, match="Unknown file ending"):
        write_images(PIXELS, tmp_path / "grid.csv")
