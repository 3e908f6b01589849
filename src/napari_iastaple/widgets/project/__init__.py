"""Opening, saving and exporting from the docks, with autosave and recovery."""
