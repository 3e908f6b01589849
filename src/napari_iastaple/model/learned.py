"""What each method learns beyond a `LearnedModel`."""

from dataclasses import dataclass

from napari_iastaple.model.arrays import Array
from napari_iastaple.model.result import LearnedModel


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldModel(LearnedModel):
    """With the Markov random field over the pixels' labels."""

    offsets: Array
    """(edge classes, 2) as (row, column) steps in pixels; each also stands for its opposite."""
    couplings: Array
    """One for each offset: positive where the two pixels tend to share a label."""
    bias: float
    label_mean: float
    """The share of membrane or foreground, on which the couplings are centred."""


@dataclass(frozen=True, eq=False, kw_only=True)
class IastapleModel(FieldModel):
    """With the paper's appearance model."""

    mixture_means: Array
    """(components,) in gray values less the shading."""
    mixture_sigma: float
    mixture_weights: Array
    """(2, components): for cell or background, then for membrane or foreground."""
    shading: Array | None = None
    """In gray values, on a coarse grid that spans the image. A pooled model has none."""

    @property
    def segments_images(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, kw_only=True)
class PlusModel(LearnedModel):
    """With the pixel classifier of iastaple-plus."""

    network: Array | None = None
    """The classifier's weights; None if the outlines taught it nothing."""
    skill: float | None = None
    """The classifier's correlation with votes that it was not trained on."""
    image_offset: Array | None = None
    """The (x, y) shift from the image's ridges to where the crowd draws them."""
    wall_weights: Array | None = None
    cell_shapes: Array | None = None
    """What the job taught about its walls and its cells; see `plus.walls.WallClassifier`."""
    noise_network: Array | None = None
    """For packed cells, the weights of a classifier that tells their walls from noise."""
    clarity: float | None = None
    """For objects, the ratio of their contrast to the noise; negative if they are dark."""
    cell_traits: Array | None = None
    """What the outlined cells are like; see `finish.debris`."""

    @property
    def segments_images(self) -> bool:
        return self.network is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldPlusModel(PlusModel, FieldModel):
    """In files of version 1, iastaple-plus has a Markov random field over the pixels too."""
