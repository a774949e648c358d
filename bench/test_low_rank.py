"""Users' smooth kernels and feature maps, against features from NumPy and a numba loop."""

import numpy as np
import peers
import pytest
from sklearn.gaussian_process import kernels as sklearn_kernels

import mixfast as mf

SMOOTH = {
    "rational quadratic": lambda x, y: (1 + (x - y.T) ** 2 / 0.03) ** -1.5,
    "periodic": lambda x, y: np.exp(-8 * np.sin(np.pi * (x - y.T) / 0.3) ** 2),
    "scikit-learn's RationalQuadratic": sklearn_kernels.RationalQuadratic(0.1, 1.5),
}


@pytest.mark.parametrize("m", [3, 30, 1000])
def test_features(race, report, m):
    (x, y), loop, slopes = peers.sample(10**8 // (m + 97)), peers.make_feature_loop(), np.ones(m)

    def phi(points):
        return points * slopes  # As cheap as a feature map can be.

    def ours():
        return mf.KernelLearner(mf.kernels.Features(phi, m**0.5), n_threads=1).update(x, y)

    def numba():
        return loop(phi, x, y, m + peers.LAM, max(64, 2**15 // m))

    np.testing.assert_allclose(ours(), numba(), rtol=0, atol=1e-12)
    best = race(5, ours=ours, numba=numba)
    report(
        f"Features, m = {m}, over NumPy and numba",
        best["numba"] / best["ours"],
        at_least=1,
        detail=f"{1e9 * best['ours'] / len(y):.0f} ns a step",
    )


@pytest.mark.published
@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_kernel_on_an_interval(race, report, publish, name):
    (x, y), loop, kernel = peers.sample(10**6), peers.make_feature_loop(), SMOOTH[name]

    def ours():
        return mf.KernelLearner(kernel, domain=(0, 1), n_threads=1).update(x, y)

    def nystroem():
        return loop(peers.nystroem_features(kernel), x, y)

    np.testing.assert_allclose(ours(), nystroem(), rtol=0, atol=1e-12)
    best = race(3, ours=ours, nystroem=nystroem)
    report(
        f"{name}, t = 1e6, over Nystroem features and numba",
        best["nystroem"] / best["ours"],
        at_least=10,
        detail=f"{best['ours']:.3f} and {best['nystroem']:.2f} s",
    )
    gains = {"Nyström features and numba": best["nystroem"] / best["ours"]}
    work, is_headline = f"A function in 1 dimension: {name}", name.startswith("scikit")
    publish("learning", work, best["ours"] / len(y), "step", gains, headline=is_headline)
