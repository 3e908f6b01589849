"""File > Open Sample: a synthetic epithelium that carries its simulated crowd."""

from typing import Any

from napari_iastaple.simulate.sample import make_sample


def epithelium() -> list[tuple[Any, dict[str, Any], str]]:
    """The image, whose crowd the dock takes up, and the hidden reference."""
    sample = make_sample()
    image = {"name": "Sample epithelium", "metadata": {"iastaple_crowd": sample.crowd}}
    reference = {
        "name": "Sample reference",
        "metadata": {"iastaple_reference": True},
        "visible": False,
    }
    return [(sample.image, image, "image"), (sample.reference, reference, "labels")]
