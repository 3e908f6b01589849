"""The Results page, with a tab for each way to look at the result."""

from qtpy.QtWidgets import QTabWidget

from napari_iastaple.widgets.common.page import Page
from napari_iastaple.widgets.results.compare import ComparePage
from napari_iastaple.widgets.workspace import Workspace


class ResultsPage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.compare = ComparePage(workspace)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.compare, "Compare")
        self.body.addWidget(self.tabs)
        self.tabs.currentChanged.connect(self._follow_tab)
        self.on_show_changed.connect(self._follow_tab)

    def _follow_tab(self) -> None:
        for page in self.tabs.findChildren(Page):
            page.set_on_show(self.on_show and page is self.tabs.currentWidget())
