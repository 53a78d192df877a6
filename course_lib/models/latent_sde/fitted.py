"""A trained latent SDE, read in the units of the data. A hidden state has units of its own."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.latent_sde.likelihood import Measured
from course_lib.models.latent_sde.windows import SLOT, Series
from course_lib.models.latent_sde_costs import Params, encode, net
from course_lib.models.linear_sde import Moments
from course_lib.numerics.results import summary
from course_lib.numerics.self_check import Check
from course_lib.numerics.validate import Array, as_array, as_count, as_ordered_times, as_vector


@dataclass(frozen=True, repr=False, eq=False)
class Learned:
    """Parameters with their series. `D` is the diffusion's diagonal, and `sigma` the noise in each column of y."""

    series: Series
    params: Params
    end: Array | None = None  # the last state, if a filter has found it

    D = property(lambda self: np.exp(self.params.log_D) * self.series.state_units.scale**2 * self.series.pace)
    sigma = property(lambda self: np.exp(self.params.log_sigma) * self.series.scale)

    def drift(self, x: ArrayLike) -> Array:
        """f at states of shape (..., d)."""
        return net(self.params.drift, self._standard(x)) * self.series.state_units.scale * self.series.pace

    def decode(self, x: ArrayLike) -> Array:
        """The mean of y at states of shape (..., d)."""
        shown = net(self.params.decoder, self._standard(x)) if self.series.decoded else self._standard(x)
        return self.series.centre + self.series.scale * shown

    def states(self) -> tuple[Array, Array]:
        """The encoder's m and s at the times `series.t`."""
        series = self.series
        batches = np.array_split(np.arange(-1, len(series.t) + 1), 1 + len(series.t) // 1000)
        c = np.hstack([encode(self.params, series, slots) for slots in batches])
        m, log_s = (c[:, :-2] + 4 * c[:, 1:-1] + c[:, 2:]) / 6  # three bumps reach each slot
        return series.state_units.restore(m), series.state_units.scale * np.exp(log_s)

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None) -> Array:
        """States at rising times after the series, by dx/dt = f(x) from x(T) = x0, or else from m(T)."""
        run = self.series.runs[-1]
        t = as_ordered_times("t", run.clock.read("t", t))
        if t[0] < run.t[-1] - 1e-6 / self.series.pace:
            raise ValueError(f"t must not begin before the series ends, at {run.t[-1]:g}; got {t[0]:g}.")
        if x0 is None:
            x0 = self.states()[0][-1] if self.end is None else self.end
        x0 = as_vector("x0", x0, len(self.params.log_D))
        times = np.r_[run.t[-1], np.maximum(t, run.t[-1])]
        return ode.solve(lambda _, x: self.drift(x), x0, times, "rk4", dt=1.001 * SLOT / self.series.pace)[1:]

    def _standard(self, x: ArrayLike) -> Array:
        x = as_array("x", x)
        if x.shape[-1:] != self.params.log_D.shape or x.size == 0:
            raise ValueError(f"x must hold states, in shape (..., {len(self.params.log_D)}); got {x.shape}.")
        return self.series.state_units.standardise(x)


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """`m` and `s` are the smoothed state at the readings' times `t`. They are computed when first asked for."""

    model: Learned
    bound: Learned  # as the search left it, with too little D
    cost: float  # its C, estimated from every window
    costs: Array  # the noisy estimate at each step
    converged: bool
    message: str
    check: Check
    _measured: Measured

    t = property(lambda self: np.concatenate([run.t for run in self.model.series.runs]))
    m = mean = property(lambda self: np.vstack([path.mean for path in self._paths]))
    s = std = property(lambda self: np.vstack([path.std for path in self._paths]))

    def __repr__(self) -> str:
        return summary("Latent SDE", self.message, {"D": self.model.D, "sigma": self.model.sigma})

    def state(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at any times from the run's start on, given its readings."""
        return self._beliefs(t, run, smoothing=True)

    def forecast(self, t: ArrayLike, run: int = 0) -> Moments:
        """The state at each time, given the readings up to then. Unlike `model.forecast`, it has the noise."""
        return self._beliefs(t, run, smoothing=False)

    @functools.cached_property
    def _paths(self) -> list[Moments]:
        return [self.state(run.t, k) for k, run in enumerate(self.model.series.runs)]

    def _beliefs(self, t: ArrayLike, run: int, smoothing: bool) -> Moments:
        """Each time belongs to the last piece of the run that starts by then."""
        series = self.model.series
        clock, times, *_ = series.runs[as_count("run", run, minimum=0, maximum=len(series.runs) - 1)]
        at = (as_vector("t", clock.read("t", t)) - times[0]) * series.pace
        if (at < 0).any():
            raise ValueError(f"t must not come before the run's start, {times[0]:g}.")
        d = len(self.model.D)
        means, covs = np.empty((len(at), d)), np.empty((len(at), d, d))
        belief = self._measured.doubting.state if smoothing else self._measured.doubting.forecast
        left = np.ones(len(at), bool)
        for k, piece in reversed(list(enumerate(self._measured.pieces))):
            if piece.run == run and (own := left & (at >= piece.t[0])).any():
                means[own], covs[own] = belief(at[own], k)
                left &= ~own
        units = series.state_units
        return Moments(units.restore(means), covs * np.outer(units.scale, units.scale))
