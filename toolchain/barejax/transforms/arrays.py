"""Types for values that are NumPy's or Python's while they are known, and JAX's once they are traced."""

import numpy as np
from jax import Array

Tensor = Array | np.ndarray | np.number | np.bool_  # it has a shape and a dtype

# Scalars, which may be arrays with no axes.
Integer = int | np.integer | np.ndarray | Array
Real = float | np.floating | np.ndarray | Array
Flag = bool | np.bool_ | np.ndarray | Array
