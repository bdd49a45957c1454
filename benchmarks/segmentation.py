"""`segment` beside OpenCV's grabCut, and on a photo of 1.2 and of 12 megapixels.

Times are on one thread, from arrays to labels, with kernels compiled. Ours is the best of
three runs, and grabCut's, which is far longer, of one. Each large photo gets a process of its own.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import PIL.Image
from processes import apart, resident_mib
from reporting import Options, at_least, at_most, fastest, ms, run_parts, show, under

import sepset as ss

TARGETS = {"scribbles1": 0.92, "scribbles2": 0.965, "box": 0.87}
LARGE_PHOTO = "flower"
SIZES = ((1265, 949), (4000, 3000))


def photos(options: Options) -> None:
    folder = options.data / "images" / "grabcut"
    show(
        "Beside grabCut",
        "from | mean IoU | a photo | grabCut, 5 iterations | times faster "
        "| grabCut, 1 iteration | times faster",
        beside_grabcut(folder, options.size(list(boxes(folder)), quick=["teddy"])),
    )


def large(options: Options) -> None:
    sizes = options.size(SIZES, quick=((126, 95), (400, 300)))
    show(
        "A large photo",
        "from | 1.2 megapixels | 12 megapixels | ratio of times",
        large_photos(options.data / "images" / "grabcut", sizes),
    )


def boxes(folder: Path) -> dict[str, list[int]]:
    return json.loads((folder / "boxes.json").read_text())


def case(folder: Path, name: str, hint: str) -> tuple[np.ndarray, dict[str, Any], np.ndarray]:
    """The photo, the arguments for `segment`, and the truth."""
    if hint == "box":
        hints = {"box": boxes(folder)[name]}
    else:
        hints = {"scribbles": ss.read_image(folder / f"{name}-{hint}.png")}
    return ss.read_image(folder / f"{name}.png"), hints, ss.read_image(folder / f"{name}-truth.png")


def scored(job: Callable[[], np.ndarray], truth: np.ndarray, runs: int) -> tuple[float, float]:
    """IoU without the truth's unknown band, and the least time."""
    seconds, labels = fastest(job, runs)
    found = labels == 1
    is_object = truth == 255
    return np.sum(found & is_object) / np.sum(found & (truth == 0) | is_object), seconds


def grabcut(image: np.ndarray, iterations: int, scribbles: Any = None, box: Any = None) -> Any:
    import cv2

    cv2.setNumThreads(1)
    cv2.setRNGSeed(0)
    if box is None:
        mask = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[scribbles]
    else:
        mask = np.full(image.shape[:2], cv2.GC_BGD, np.uint8)
        mask[box[1] : box[3], box[0] : box[2]] = cv2.GC_PR_FGD
    cv2.grabCut(image, mask, None, None, None, iterations, cv2.GC_INIT_WITH_MASK)
    return mask & 1


def beside_grabcut(folder: Path, names: list[str]) -> Iterator[list[object]]:
    speeds = {}
    for hint, target in TARGETS.items():
        results = []
        for name in names:
            image, hints, truth = case(folder, name, hint)
            ours = scored(partial(ss.segment, image, **hints), truth, 3)
            theirs = [scored(partial(grabcut, image, n, **hints), truth, 1) for n in (5, 1)]
            results.append([ours, *theirs])
        (iou, seconds), *peers = np.mean(results, axis=0)
        at_least(f"mean IoU from {hint}", iou, target)
        row = [hint, f"{iou:.3f}", f"{ms(seconds)} ms"]
        for run, (their_iou, theirs) in zip(("5 iterations", "1 iteration"), peers, strict=True):
            speeds[f"{hint}, {run}"] = theirs / seconds
            row += [f"{their_iou:.3f} in {ms(theirs)} ms", f"{theirs / seconds:.1f}"]
        yield row
    at_least("segmenting beside grabCut, each kind of hint", speeds, 3, "x")


def large_photos(folder: Path, sizes: Any) -> Iterator[list[object]]:
    peaks, costs = {}, {}
    for hint in ("scribbles2", "box"):
        runs = [apart("segmentation.enlarged_run", folder, hint, size) for size in sizes]
        cells = [
            f"IoU {iou:.3f} in {seconds:.2f} s, {peak:,.0f} MiB" for iou, seconds, peak in runs
        ]
        peaks[hint], costs[hint] = runs[1][2], runs[1][1] / runs[0][1]
        yield [hint, *cells, f"{costs[hint]:.1f}"]
    under("peak memory on 12 megapixels", peaks, 2048, "MiB")
    at_most("cost of 12 megapixels over 1.2", costs, 10, "x")


def enlarged_run(folder: str, hint: str, size: list[int]) -> tuple[float, float, float]:
    """IoU, time and the process's peak memory, on a photo enlarged and given a sensor's noise."""
    small, hints, truth = case(Path(folder), LARGE_PHOTO, hint)

    def enlarged(array: np.ndarray, method: int = PIL.Image.Resampling.NEAREST) -> np.ndarray:
        return np.array(PIL.Image.fromarray(array).resize(size, method))

    image, random = enlarged(small, PIL.Image.Resampling.BICUBIC), np.random.default_rng(0)
    for row in image:
        row[:] = random.normal(row, 3).round().clip(0, 255)
    if hint == "box":
        hints = {"box": [round(corner * size[0] / small.shape[1]) for corner in hints["box"]]}
    else:
        hints = {"scribbles": enlarged(hints["scribbles"])}
    with ss.settings(threads=1, progress=False):
        iou, seconds = scored(partial(ss.segment, image, **hints), enlarged(truth), 3)
    return iou, seconds, resident_mib()


if __name__ == "__main__":
    with ss.settings(threads=1, progress=False):
        run_parts(photos, large)
