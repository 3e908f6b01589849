"""napari readers, writers, samples and layer styles. No Qt here."""
