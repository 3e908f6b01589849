"""All of a user's work: what the docks show and a project file holds."""

from dataclasses import dataclass, field, replace

from napari_iastaple.model.arrays import Labels, Mask
from napari_iastaple.model.crowd import Crowd, Exclusions
from napari_iastaple.model.image import ImageSource
from napari_iastaple.model.parameters import Parameters
from napari_iastaple.model.result import Result


@dataclass(eq=False)
class ImageWork:
    """The work on one image, or on one frame of a movie."""

    image: ImageSource
    result: Result | None = None
    cells: Labels | None = None
    """A copy of `result.cells` that the user edits in place."""
    accepted: set[int] = field(default_factory=set)
    """Cells that the user accepted, or edited before the latest fusion."""
    erased: Mask | None = None
    """Where the user deleted cells before the latest fusion."""
    reference: Labels | None = None
    region: Mask | None = None
    """Where the reference applies."""
    tissue: Mask | None = None
    """Where there may be cells."""
    queue_position: int = 0


@dataclass(eq=False)
class Job:
    images: list[ImageWork] = field(default_factory=list)
    crowd: Crowd = field(default_factory=Crowd)
    exclusions: Exclusions = field(default_factory=Exclusions)
    parameters: Parameters = field(default_factory=Parameters)
    current: int = 0
    """The index of the image on show."""

    def copy(self) -> "Job":
        """A copy for another thread to read. It shares the arrays."""
        images = [replace(work, accepted=set(work.accepted)) for work in self.images]
        return replace(self, images=images)
