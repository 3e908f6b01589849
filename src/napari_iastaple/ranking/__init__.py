"""How well each task and each worker agrees with a segmentation."""
