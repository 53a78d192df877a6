"""Equation discovery over many draws: real SDEs, records with no process noise, and the paper's benchmark."""

import numpy as np
import pytest
import sympy as sp

from benchmarks import discovery_cases
from course_lib.data import systems
from course_lib.models import dictionary, svise
from course_lib.numerics.results import quietly
from tests.models.sde_systems import SYSTEMS

LINE, PLANE = dictionary.polynomials("x", 3), dictionary.polynomials("x y", 3)
x, y = PLANE.symbols
LAWS = {
    "ou": (LINE, [0.5 - x]),
    "double_well": (LINE, [x - x**3]),
    "rotating": (PLANE, [-x / 2 - 3 * y, 3 * x - y / 2]),
    "van_der_pol": (PLANE, [y, y - x - x**2 * y]),
    "pendulum": (PLANE.plus(sp.sin(x)), [y, -4 * sp.sin(x) - 0.3 * y]),
}


def fit(*args, **options):
    with quietly():
        return svise.fit(*args, progress=False, **options)


def measures(name, seed, told):
    """For one draw: which true coefficients lie within two bars, the mean D over the truth, and the band's coverage."""
    system, (xi, drift) = SYSTEMS[name], LAWS[name]
    t, path, readings = system.draw(seed)
    order, theta = path.shape[1] // readings.shape[1], xi.coefficients(*drift)
    unknown = slice(order - 1, None)
    found = fit(t, readings, system.sigma, xi, order=order, keep=drift[unknown] if told else None)
    assert found.converged
    m, s = found.state(t)
    held = (abs(found.theta - theta) < 2 * found.std)[unknown][theta[unknown] != 0]
    return held, found.D[unknown].mean() / system.truth["L"] ** 2, np.mean(abs(m - path) < 1.96 * s), found


@pytest.mark.parametrize("name", LAWS)
def test_one_draw_of_a_real_sde_gives_its_noise_and_an_honest_band(name):
    held, ratio, covered, _ = measures(name, 0, told=False)
    assert held.mean() >= 0.5 and abs(ratio - 1) < 0.2 and 0.85 < covered < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("told", [False, True], ids=["default search", "true terms kept"])
@pytest.mark.parametrize("name", LAWS)
def test_bars_noise_and_bands_are_honest_on_real_sdes(name, told):
    held, ratios, covered, _ = zip(*(measures(name, seed, told) for seed in range(20)))
    print(
        f"{name}: bars hold {np.mean(held):.0%}, D is {np.mean(ratios):.2f}, bands hold {np.mean(covered):.0%}"
    )
    assert np.mean(held) >= 0.85
    assert np.mean(abs(np.array(ratios) - 1) < 0.2) >= 0.85 and abs(np.mean(ratios) - 1) < 0.1
    assert 0.85 < np.mean(covered) < 0.99


@pytest.mark.slow
def test_the_search_finds_both_wells_or_names_them_as_a_rival():
    wells = [np.sign(LINE.coefficients(x - x**3))[0].tolist()]
    fits = [measures("double_well", seed, told=False)[-1] for seed in range(20)]
    assert sum(np.sign(found.theta).tolist() == wells for found in fits) >= 16
    for found in fits:
        assert wells in [np.sign(law.theta).tolist() for law in (found, *found.rivals)]


def test_noise_that_grows_with_the_state_fails_the_check():
    t, _, readings = SYSTEMS["cir"].draw(0)
    assert "change size with the state" in fit(t, readings, 0.05).message


@pytest.mark.slow
def test_without_process_noise_d_is_near_zero_and_bands_are_honest():
    t, bands, fans = np.linspace(0, 30, 151), [], []
    for seed in range(20):
        _, path, readings = systems.observe(systems.van_der_pol, [0.5, 0], t, 0.1, seed)
        found = fit(t[:101], readings[:101], 0.1)
        assert found.D.max() < 0.005
        for shares, (m, s), true in (
            (bands, found.state(t[:101]), path[:101]),
            (fans, found.forecast(t[101:]), path[101:]),
        ):
            shares.append(np.mean(abs(m - true) < 1.96 * s))
    assert 0.85 < np.mean(bands) < 0.99 and np.mean(fans) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("L", [0.015, 0.04])
@pytest.mark.parametrize("name, law", [("van_der_pol", {}), ("rotating", {"damping": 0.0})])
def test_a_forecast_holds_the_future_when_the_process_noise_is_faint(name, law, L):
    system = SYSTEMS[name]._replace(truth=SYSTEMS[name].truth | law | {"L": L}, span=30, readings=180)
    errors = []
    for t, path, readings in map(system.draw, range(20)):
        m, s = fit(t[:120], readings[:120]).forecast(t[120:])
        errors.append(abs(m - path[120:]) / s)
    held, size = np.mean(np.less(errors, 1.96)), np.sqrt(np.mean(np.square(errors)))
    print(f"bands hold {held:.0%}, and the errors are {size:.2f} bars")
    assert held > 0.9 and size > 0.35


@pytest.mark.slow
@pytest.mark.parametrize("name, sigma", [("van_der_pol", 1.5), ("van_der_pol", 4.0), ("double_well", 1.5)])
def test_in_heavy_noise_a_law_far_from_the_truth_comes_with_a_warning(name, sigma):
    system = SYSTEMS[name]._replace(
        truth=SYSTEMS[name].truth | {"L": 0.1}, span=20, readings=200, sigma=sigma
    )
    xi, drift = LAWS[name]
    for t, path, readings in map(system.draw, range(10)):
        found, true = fit(t, readings), xi.values(path) @ xi.coefficients(*drift).T
        near = np.linalg.norm(found.drift(path) - true) < 0.3 * np.linalg.norm(true)
        assert near or "cannot tell" in found.message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ou", "rotating", "van_der_pol"])
def test_moderate_noise_is_not_said_to_hide_a_term(name):
    system = SYSTEMS[name]._replace(span=30, readings=300, sigma=0.25)
    assert not any("lost in" in fit(t, readings).message for t, _, readings in map(system.draw, range(6)))


QUICK = [("linear", "sparse"), ("coupled", "positions")]


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=() if case in QUICK else pytest.mark.slow) for case in discovery_cases.CASES],
    ids="-".join,
)
def test_a_draw_of_the_papers_benchmark_is_near_the_truth_or_says_that_it_cannot_tell(case):
    t, readings, sigma, xi, theta = discovery_cases.draw(*case, 0)
    found = fit(t, readings, sigma, xi, order=len(theta) // readings.shape[1])
    wrong, error = discovery_cases.score(found.theta, theta)
    assert (wrong == 0 and error < 0.15) or found.rivals
    assert error < 0.5 or "cannot tell" in found.message
