"""iastaple-plus: the paper's method, with image context, snapped outlines and whole walls."""
