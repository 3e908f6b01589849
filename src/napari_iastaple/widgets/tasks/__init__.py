"""The Tasks dock: handing out rounds, and outlining tiles inside napari."""
