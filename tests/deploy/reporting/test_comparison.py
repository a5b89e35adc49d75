import numpy as np
import pytest

from barejax.deploy.reporting.comparison import Difference, Tolerance

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    "found, wanted, tolerance, passes",
    [
        (np.float32([NAN, INF, 1]), np.float32([NAN, INF, 1]), Tolerance(0, 0), True),
        (np.float32([NAN]), np.float32([1]), Tolerance(1e9, 1e9), False),
        (np.float32([1]), np.float32([NAN]), Tolerance(), False),
        (np.float32([-INF]), np.float32([INF]), Tolerance(), False),
        (np.float32([INF, 2]), np.float32([INF, 1]), Tolerance(), False),
        (np.float32([100, 1e-3]), np.float32([100, 0]), Tolerance(), True),
        (np.float32([100, 1e-3]), np.float32([100, 0]), Tolerance(atol=0), False),
        (np.float32([1e-9]), np.float32([2e-9]), Tolerance(), False),
        (np.complex64([1 + 1j]), np.complex64([1 - 1j]), Tolerance(), False),
        (np.int64([2**62]), np.int64([2**62 + 1]), Tolerance(), False),
        (np.int8([-128]), np.int8([127]), Tolerance(atol=1), False),
        (np.uint8([3]), np.uint8([4]), Tolerance(atol=1), True),
        (np.array(True), np.array(False), Tolerance(), False),
        (np.float32([1, 1]), np.float32([1]), Tolerance(), False),
        (np.float32([]), np.float32([]), Tolerance(), True),
    ],
)
def test_what_passes(found, wanted, tolerance, passes):
    difference = Difference("y")
    assert difference.add(0, found, wanted, tolerance) == passes
    assert (difference.first_failure is None) == passes
