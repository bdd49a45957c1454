"""Upscaling, denoising and filling: quality and speed, beside bicubic and OpenCV.

The priors were fitted on the grabcut photos only. Everything runs on one thread unless a row says
otherwise.
"""

import cv2
import numpy as np
from degraded_photos import as_bytes, grabcut_photos, halved, luma, photos, resampled, scratches
from reporting import at_least, at_most, fastest, run_parts, show, timed

import sepset as ss

TARGETS = {"decimated": 0.6, "photo": 2.5}  # dB over bicubic, on Set5


def bicubic(small, source):
    shift = 0.5 if source == "photo" else 0
    return resampled(small, lambda length: (np.arange(2 * length) - shift) / 2)


def psnr(result, truth, where=np.s_[2:-2, 2:-2]):
    return 10 * np.log10(255**2 / np.mean((result[where] - truth[where].astype(float)) ** 2))


def photo_set(options, name):
    folder = options.data / "images"
    if name == "grabcut":
        images = grabcut_photos(folder)
    else:
        images = photos(
            folder.glob({"Set5": "set5/*.png", "Middlebury": "middlebury/*-imL.png"}[name])
        )
    return options.size(images, quick=[images[0][:96, :96].copy()])


def rounded(row):
    return [f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row]


def upscaling_rows(sets):
    for source, target in TARGETS.items():
        for name, images in sets.items():
            scores = []
            for truth in images:
                small = halved(truth) if source == "photo" else truth[::2, ::2]
                results = [ss.upscale(small, source, prior=p) for p in ("pairwise", "adaptive")]
                scores.append([psnr(large, truth) for large in (bicubic(small, source), *results)])
            gains = np.array(scores)[:, 2] - np.array(scores)[:, 0]
            if name == "Set5, luma":
                at_least(f"PSNR over bicubic on Set5, {source}", gains.mean(), target, "dB")
            means = np.mean(scores, axis=0)
            yield source, name, *means, f"{gains.mean():+.2f}", f"{gains.min():+.2f}"


def denoisers(level, colour):
    """Each peer with the settings that are tried for it."""
    means = cv2.fastNlMeansDenoising
    nonlocal_means = [lambda a, h=h: means(a, None, h * level, 5, 21) for h in (0.7, 0.85, 1)]
    if colour:
        nonlocal_means.append(
            lambda a: cv2.fastNlMeansDenoisingColored(a, None, 0.55 * level, 0.7 * level, 5, 21)
        )
    return {
        "Gaussian blur": [
            lambda a, s=s: cv2.GaussianBlur(a, (0, 0), s) for s in (0.5, 0.65, 0.8, 1, 1.3, 1.7)
        ],
        "median": [lambda a, side=side: cv2.medianBlur(a, side) for side in (3, 5)],
        "bilateral": [
            lambda a, c=c, s=s: cv2.bilateralFilter(a, 9, c * level, s)
            for c in (2, 3, 5, 8)
            for s in (1.3, 2)
        ],
        "NL-means": nonlocal_means,
    }


def denoising_rows(images):
    random = np.random.default_rng(0)
    for colour in (False, True):
        truths = images if colour else list(map(luma, images))
        for level in (10, 25, 50):
            noisy = [as_bytes(a + level * random.standard_normal(a.shape)) for a in truths]

            def score(method, noisy=noisy, truths=truths):
                return np.mean([psnr(method(a), b) for a, b in zip(noisy, truths, strict=True)])

            peers = [max(map(score, tries)) for tries in denoisers(level, colour).values()]
            estimate = np.mean([ss.estimate_noise(a) for a in noisy])
            told = score(lambda a, level=level: ss.denoise(a, noise=level))
            kind = "RGB" if colour else "luma"
            yield kind, str(level), score(np.array), *peers, score(ss.denoise), told, estimate


def filling_rows(images):
    random = np.random.default_rng(0)
    holes = {
        "scratches 3 wide": lambda size: scratches(size, random, 12, 3),
        "strokes 15 wide": lambda size: scratches(size, random, 4, 15),
        "bands 60 wide": lambda size: scratches(size, random, 1, 60),
        "80% of pixels": lambda size: random.random(size) < 0.8,
    }
    for name, make in holes.items():
        scores = []
        for truth in images:
            missing = make(truth.shape[:2])
            damaged = truth * ~missing[..., None]
            results = [
                cv2.inpaint(damaged, missing.astype(np.uint8), 3, method)
                for method in (cv2.INPAINT_TELEA, cv2.INPAINT_NS)
            ]
            results.append(ss.denoise(damaged, mask=missing, noise=0))
            scores.append([psnr(result, truth, missing) for result in results])
        yield name, *np.mean(scores, axis=0)


def speed_rows(photo, side):
    def sized(height, width):
        return np.pad(photo, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width].copy()

    random = np.random.default_rng(0)
    small, noisy = sized(side // 2, side // 2), as_bytes(random.normal(sized(side, side), 15))
    faded, grey = np.dstack([small, luma(small)[::-1]]), luma(small)
    missing = scratches((side, side), random, side // 33, 15)
    jobs = {
        "upscale, grey": lambda: ss.upscale(grey),
        "upscale, RGB": lambda: ss.upscale(small),
        "upscale, RGBA": lambda: ss.upscale(faded),
        "upscale, RGB, decimated": lambda: ss.upscale(small, "decimated"),
        "upscale, RGB, pairwise": lambda: ss.upscale(small, prior="pairwise"),
        "denoise, RGB": lambda: ss.denoise(noisy),
        "OpenCV's NL-means, RGB": lambda: cv2.fastNlMeansDenoisingColored(noisy, None, 8, 8, 5, 21),
        f"fill {missing.mean():.0%}, RGB": lambda: ss.denoise(noisy, mask=missing, noise=0),
        "OpenCV's inpaint, likewise": lambda: cv2.inpaint(
            noisy, missing.astype(np.uint8), 3, cv2.INPAINT_NS
        ),
    }
    megapixels, large = side**2 / 1e6, sized(3 * side // 2, 2 * side)
    rates = {name: fastest(job)[0] / megapixels for name, job in jobs.items()}
    for name, threads in ("upscale, RGB, to 12 megapixels", 1), ("likewise, on two threads", 2):
        with ss.settings(threads=threads):
            rates[name] = timed(lambda: ss.upscale(large)) / (12 * megapixels)
    upscaling = {name: rate for name, rate in rates.items() if name.startswith("upscale")}
    at_most("time for an output megapixel, each kind", upscaling, 1, "s")
    return rates.items()


def upscale(options):
    sets = {
        "Set5, luma": list(map(luma, photo_set(options, "Set5"))),
        "Set5, RGB": photo_set(options, "Set5"),
        "Middlebury, RGB": photo_set(options, "Middlebury"),
        "grabcut (fitted on), RGB": photo_set(options, "grabcut"),
    }
    show(
        "Doubling: mean PSNR in dB",
        "source | photos | bicubic | pairwise | adaptive | gain | least gain",
        map(rounded, upscaling_rows(sets)),
    )


def denoise(options):
    show(
        "Denoising Set5: mean PSNR in dB, each peer at the best of its settings",
        "kind | noise | noisy | Gaussian blur | median | bilateral | NL-means | sepset | "
        "sepset told the noise | its estimate",
        map(rounded, denoising_rows(photo_set(options, "Set5"))),
    )


def fill(options):
    show(
        "Filling Set5 and Middlebury: mean PSNR in dB over the missing pixels",
        "missing | OpenCV's Telea | OpenCV's Navier-Stokes | sepset",
        map(rounded, filling_rows(photo_set(options, "Set5") + photo_set(options, "Middlebury"))),
    )


def speed(options):
    rows = speed_rows(photo_set(options, "Set5")[0], options.size(1000, quick=100))
    show("Seconds an output megapixel", "job | seconds", map(rounded, rows))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with ss.settings(threads=1, progress=False):
        run_parts(upscale, denoise, fill, speed)
