"""The measures, with those that background cannot inflate at the top."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_iastaple.evaluation.scores import MEASURES, RANK_DIFFERENCE, Scores
from napari_iastaple.widgets.common.text import tooltip

_BLANK = "–"
_LEADING = "wrong", "jaccard_sparse"
_HEADINGS = {
    "All": "The whole of the chosen area, as far as the reference reaches.",
    "Annotated": "Only the pixels that some worker annotated: the paper's “-c” variants.",
}


class ScorePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(2)
        self._grid.setHorizontalSpacing(14)
        self._grid.setColumnStretch(0, 1)
        self.whole: dict[str, QLabel] = {}
        self.annotated: dict[str, QLabel] = {}
        for column, (title, meaning) in enumerate(_HEADINGS.items(), 1):
            self._label(0, column, title, meaning, bold=True).setMinimumWidth(64)
        for row, (key, measure) in enumerate(MEASURES.items(), 1):
            look = measure.meaning, key in _LEADING
            self._label(row, 0, measure.title, *look)
            self.whole[key] = self._label(row, 1, _BLANK, *look)
            self.annotated[key] = self._label(row, 2, _BLANK, *look)
        row = len(MEASURES) + 1
        self._label(row, 0, RANK_DIFFERENCE.title, RANK_DIFFERENCE.meaning)
        self.rank_difference = self._label(row, 1, _BLANK, RANK_DIFFERENCE.meaning)

    def show_scores(self, scores: Scores | None) -> None:
        for labels, each in (self.whole, scores), (self.annotated, scores and scores.annotated):
            texts = each.shown() if each else {}
            for key, label in labels.items():
                label.setText(texts.get(key, _BLANK))

    def show_rank_difference(self, difference: float | None) -> None:
        text = _BLANK if difference is None else RANK_DIFFERENCE.show(difference)
        self.rank_difference.setText(text)

    def _label(self, row: int, column: int, text: str, tip: str, bold: bool = False) -> QLabel:
        label = QLabel(text)
        label.setToolTip(tooltip(tip))
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        if bold:
            label.setStyleSheet("QLabel { font-weight: bold; }")
        if column:
            label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._grid.addWidget(label, row, column)
        return label
