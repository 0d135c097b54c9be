"""Assertions that many tests share."""

import numpy as np

from loadtest.model_folder import ATOL, RTOL


def assert_same_outputs(actual, expected, rtol=RTOL, atol=ATOL):
    """Names, shapes and types must be equal, and values close."""
    assert actual.keys() == expected.keys(), f"got {list(actual)}, not {list(expected)}"
    for name, array in expected.items():
        np.testing.assert_allclose(
            actual[name], array, rtol=rtol, atol=atol, strict=True, err_msg=name
        )


def assert_mentions(message, *fragments):
    missing = [str(fragment) for fragment in fragments if str(fragment) not in message]
    assert not missing, f"{missing} not in: {message}"
