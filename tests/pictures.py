"""Tell a picture of something from empty axes."""

import numpy as np
from matplotlib.image import imread


def has_coloured_marks(path):
    """Axes, ticks and text are grey, so colour can come only from what was drawn."""
    return bool((np.ptp(imread(path)[..., :3], axis=-1) > 0.2).sum() > 100)
