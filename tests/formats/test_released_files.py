"""Files that release 0.1.0 saved, of the kinds that the other version-1 samples lack.

They must open in every later release. Add samples; never edit these.
"""

import math

import numpy as np
import pytest

import sepset as ss


def test_a_noisy_node_opens(samples):
    net = ss.load(samples / "version-1-noisy.json")
    assert net.cpds["Fever"]["yes", "yes", "no"] == pytest.approx(0.2 * 0.6 * 0.9)
    assert net.cpds["Fever"].parameter_count == 3
    assert net.variables["Flu"] == ss.Variable("Flu", ["no", "yes"])


def test_a_log_linear_model_opens(samples):
    model = ss.load(samples / "version-1-log-linear.json")
    assert dict(model.weights) == {"agree": 0.5, "slope": -2.0}
    assert model.log_partition() == pytest.approx(math.log((1 + math.e**0.5) * (1 + math.e**-2)))


def test_a_crf_opens(samples):
    crf = ss.load(samples / "version-1-crf.npz")
    assert np.array_equal(crf.unary_weights, [[0.5, -1], [2, 0.25]])
    assert np.array_equal(crf.pair_weights, [[[1, -2], [3, 0.125]]])


def test_a_conditional_model_opens(samples):
    expected = ss.examples.misconception().conditional(["A", "C"])
    assert ss.load(samples / "version-1-conditional.npz") == expected
