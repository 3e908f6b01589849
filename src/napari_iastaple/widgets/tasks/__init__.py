"""The Tasks page: handing out rounds, and outlining tiles inside napari."""
