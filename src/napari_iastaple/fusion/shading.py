"""The smooth shading field, under a Gaussian Markov random field prior."""

import numpy as np

from napari_iastaple.model.arrays import Array


def smooth_field(residual: Array, scale: float) -> Array:
    """Solve (I + scale² L) field = residual, where L is the grid's Laplacian with free edges.

    The cosine transform makes L diagonal, so the solution is exact.
    """
    from scipy.fft import dctn, idctn

    down, across = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in residual.shape)
    damping = 1 + scale**2 * (down[:, None] + across)
    return idctn(dctn(residual) / damping.astype(np.float32))
