from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

import sepset as ss

PHOTO = ss.examples.scene(31, 45).image


@pytest.mark.parametrize(("command", "scale"), [("upscale", 2), ("denoise", 1)])
def test_a_turned_jpeg_comes_out_upright_with_its_profile(sepset, command, scale):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = Image.Exif()
    tags[274] = 6
    Image.fromarray(PHOTO).save("in.jpg", exif=tags, icc_profile=profile)
    sepset.text(f"{command} in.jpg out.jpg")
    with Image.open("out.jpg") as result:
        assert (result.size, result.info["icc_profile"]) == ((31 * scale, 45 * scale), profile)
        assert 274 not in result.getexif()


def test_the_options_reach_upscale_and_depth_is_kept(sepset):
    deep = PHOTO * np.uint16(256) + 3
    ss.write_image("in.png", deep)
    text = sepset.text("upscale in.png out.tif --source decimated --prior pairwise --threads 1")
    assert text == "Wrote out.tif, 90 x 62.\n"
    assert np.array_equal(ss.read_image("out.tif"), ss.upscale(deep, "decimated", prior="pairwise"))


def test_a_mask_that_is_mostly_white_must_be_explained(sepset):
    hole = np.eye(31, 45, dtype=bool)
    ss.write_image("in.png", PHOTO)
    ss.write_image("seen.png", ~hole)
    line = "denoise in.png out.png --noise 0 --mask seen.png"
    assert "--missing black" in sepset.error(line)
    assert "31 of 1,395 pixels filled" in sepset.text(f"{line} --missing black")
    assert np.array_equal(ss.read_image("out.png"), ss.denoise(PHOTO, mask=hole, noise=0))
    assert "1,364 of" in sepset.text(f"{line} --missing white")


@pytest.mark.parametrize("command", ["upscale", "denoise"])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("in.png ./in.png", "would be lost"),
        ("in.png link.png", "would be lost"),
        ("in.png out.jpg", "transparency"),
        ("in.png nowhere/out.png", "no folder"),
        ("in.png .", "is a folder"),
        ("text.png out.png", "not an image"),
        ("absent.png out.png", "No such file"),
        ("in.png", "TARGET"),
        ("in.png --demo", "takes no files"),
        ("in.png out.png", "--memory"),
    ],
)
def test_a_mistake_is_found_before_the_work(sepset, command, files, message):
    ss.write_image("in.png", np.dstack([PHOTO, PHOTO[..., 0]]))
    Path("link.png").hardlink_to("in.png")
    Path("text.png").write_text("a picture")
    assert message in sepset.error(f"{command} {files} --memory 1M")  # too little for any work
    assert len(list(Path().iterdir())) == 3


def test_the_denoise_demo_restores_the_scene(sepset):
    sepset.text("denoise --demo")
    before, after = (
        np.abs(ss.read_image(f"demo-denoise-{name}.png") - ss.examples.scene().image.astype(int))
        for name in ("before", "after")
    )
    assert after.mean() < before.mean() / 4


def test_a_scale_of_four_doubles_twice(sepset):
    ss.write_image("in.png", grey := PHOTO[..., 0])
    assert sepset.text("upscale in.png out.png --scale 4") == "Wrote out.png, 180 x 124.\n"
    assert np.array_equal(ss.read_image("out.png"), ss.upscale(ss.upscale(grey)))
    with pytest.raises(ss.SepsetError, match="scale must be 2 or 4 or 8, not 3"):
        ss.upscale(grey, scale=3)
