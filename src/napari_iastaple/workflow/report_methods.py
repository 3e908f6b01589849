"""The report's methods paragraph, ready for a manuscript."""

from collections.abc import Sequence

import pandas as pd

from napari_iastaple import __version__
from napari_iastaple.model.parameters import SETTINGS
from napari_iastaple.model.result import Result
from napari_iastaple.model.wording import count

CITATION = (
    "Schlesinger, Jug, Myers, Rother and Kainmueller (2017). Crowd Sourcing Image Segmentation "
    "with iaSTAPLE. arXiv:1702.06461."
)

_METHODS = {
    "iastaple-plus": "iastaple-plus, the software's extension of iaSTAPLE (Schlesinger et al., "
    "2017), which weighs each worker's outlines together with the image",
    "iastaple": "iaSTAPLE (Schlesinger et al., 2017), which jointly learns each worker's error "
    "rates, a Markov random field prior and a model of the image's appearance",
    "staple": "STAPLE with partial and repeated annotations, the baseline of Schlesinger et al. "
    "(2017), which weighs workers by their estimated error rates and ignores the image",
    "vote": "a majority vote at each pixel, which ignores the image",
}
_SCALES = "membrane_width", "cell_width", "shading_scale"


def methods_paragraph(
    results: Sequence[Result], tasks: pd.DataFrame, left_out: int, reviewed: int
) -> str:
    """`left_out` counts the tasks that were not fused, and `reviewed` the cells checked by hand."""
    parameters = results[0].parameters
    sentences = [
        f"{count(tasks.polygons.sum(), 'outline')} from {count(len(tasks), 'task')} by "
        f"{count(tasks.worker.nunique(), 'worker')} on {count(len(results), 'image')} were "
        f"fused with napari-iastaple {__version__}, using {_METHODS[parameters.method]}.",
        f"The settings were: {'; '.join(_settings(results))}.",
    ]
    if left_out:
        sentences.append(f"The fusion left out {count(left_out, 'further task')}.")
    if any(result.stopped for result in results):
        sentences.append("The fusion was stopped before its end.")
    if reviewed:
        sentences.append(f"{count(reviewed, 'cell')} had a manual check or correction.")
    sentences.append(
        "Workers were ranked by their pixel accuracy against the fused result (Schlesinger et al., "
        "2017)."
    )
    return " ".join(sentences)


def _settings(results: Sequence[Result]) -> list[str]:
    parameters, phrases = results[0].parameters, []
    for name, setting in SETTINGS.items():
        value = getattr(parameters, name)
        if name == "membrane_width" and parameters.target == "objects":
            continue
        if name in _SCALES:
            used = [getattr(result.model, name) for result in results]
            span = " to ".join(dict.fromkeys(f"{each:.4g}" for each in (min(used), max(used))))
            value = f"{span} px{' (estimated)' if value is None else ''}"
        if value is not None and name not in ("method", "threads"):
            phrases.append(f"{setting.label.lower()} {value}")
    return phrases
