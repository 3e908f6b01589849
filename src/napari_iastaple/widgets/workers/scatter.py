"""Sensitivity against specificity, a dot for each worker."""

import pandas as pd

from napari_iastaple.plugin.styles import GRAY, ORANGE, PINK, SKY_BLUE
from napari_iastaple.widgets.common.plot import Plot, Series


class Scatter(Plot):
    def __init__(self) -> None:
        super().__init__("Specificity", "Sensitivity", height=170)

    def show_workers(self, workers: pd.DataFrame, selected: str | None) -> None:
        if "sensitivity" not in workers:
            self.set_series()
            return
        x, y = workers.specificity.to_numpy(), workers.sensitivity.to_numpy()
        names, status = workers.worker.to_numpy(), workers.status.to_numpy()
        groups = (
            (names == selected, PINK, "selected", 7),
            (status == "excluded", GRAY, "excluded", 3),
            (status == "", SKY_BLUE, "", 3),
            (status == "flagged", ORANGE, "flagged", 3),
        )
        self.set_series(
            *(
                Series(x[rows], y[rows], colour, label, radius, list(names[rows]))
                for rows, colour, label, radius in groups
            )
        )
