"""Times every measure on `mosaic`, and fails if together they take more than 2 s.

    IASTAPLE_TEST_DATA=... python -m benchmarks.metrics_speed

The times are medians of five runs. scikit-image's variation of information is a yardstick.
"""

import statistics
import sys
import time
import timeit

from skimage.metrics import variation_of_information

from benchmarks.cases import DATA
from napari_iastaple import fuse, score
from napari_iastaple.io.images import read_labels
from napari_iastaple.pipeline import image_crowd
from napari_iastaple.storage.job_files import JobFiles

LIMIT = 2.0


def main() -> None:
    case = DATA / "cells" / "mosaic"
    job = JobFiles(case / "image.tif", [case / "crowd.csv"]).job()
    crowd, reference = image_crowd(job, 0), read_labels(case / "reference.tif")
    result = fuse(job.images[0].image.load(), crowd)
    print(score(result, reference, crowd=crowd), end="\n\n")
    calls = {
        "scikit-image's VoI alone": lambda: variation_of_information(reference, result.cells),
        "Whole image": lambda: score(result.cells, reference),
        "With the annotated area": lambda: score(result, reference),
        "With the true ranks too": lambda: score(result, reference, crowd=crowd),
    }
    for title, call in calls.items():
        seconds = statistics.median(timeit.repeat(call, number=1, repeat=5))
        cpu = statistics.median(timeit.repeat(call, timer=time.process_time, number=1, repeat=5))
        print(f"{title:26}{seconds:6.2f} s, with {cpu:.2f} s of CPU time")
    if seconds > LIMIT:
        sys.exit(f"That is over the limit of {LIMIT:g} s.")


if __name__ == "__main__":
    main()
