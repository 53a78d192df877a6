"""The networks of a latent SDE, read in the units of the data."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from course_lib.models import ode
from course_lib.models.latent_sde.windows import SLOT, Series
from course_lib.models.latent_sde_costs import Params, encode, marginals, net, simulate
from course_lib.numerics.validate import Array, Seed, as_array, as_ordered_times, as_rng, as_vector


class Learned(NamedTuple):
    """Parameters with their series, read in the units of the data. A hidden state has units of its own."""

    series: Series
    params: Params
    end: Array | None = None  # the last state, if a filter has found it

    @property
    def D(self) -> Array:
        """The diagonal of the diffusion matrix."""
        return np.exp(self.params.log_D) * self.series.state_units.scale**2 * self.series.pace

    @property
    def sigma(self) -> Array:
        """The standard deviation of the noise in each column of y."""
        return np.exp(self.params.log_sigma) * self.series.scale

    def drift(self, x: ArrayLike) -> Array:
        """f at states of shape (..., d)."""
        return net(self.params.drift, self._standard(x)) * self.series.state_units.scale * self.series.pace

    def decode(self, x: ArrayLike) -> Array:
        """The mean of y at states of shape (..., d)."""
        x = self._standard(x)
        return self.series.centre + self.series.scale * (
            net(self.params.decoder, x) if self.series.decoded else x
        )

    def states(self, seed: Seed = 0) -> tuple[Array, Array]:
        """q's m and s at the times `series.t`. For a simulated posterior, they come from 32 paths a window."""
        series = self.series
        rng = as_rng(seed)
        parts = []
        for windows in series.batches():
            if self.params.correction:
                paths = simulate(self.params, series, np.tile(windows, 32), rng)[0]
                paths = paths.reshape(32, len(windows), *paths.shape[1:])
                parts.append([paths.mean(axis=0), paths.std(axis=0)])
            else:
                parts.append(list(marginals(series, *encode(self.params, series, series.slots(windows, 1)))))
        # Join the windows. Each starts on the slot where the last one ended, so only the first keeps its start.
        m, s = (np.vstack([w[0, 0], *w[:, 1:]])[: len(series.t)] for w in np.concatenate(parts, axis=1))
        return series.state_units.restore(m), series.state_units.scale * s

    def forecast(self, t: ArrayLike, x0: ArrayLike | None = None) -> Array:
        """States at rising times after the series, by dx/dt = f(x) from x(T) = x0, or else from m(T)."""
        run = self.series.runs[-1]
        t = as_ordered_times("t", run.clock.read("t", t))
        end = run.t[-1]
        if t[0] < end - 1e-6 / self.series.pace:
            raise ValueError(f"t must not begin before the series ends, at {end:g}; got {t[0]:g}.")
        if x0 is None:
            x0 = self.states()[0][-1] if self.end is None else self.end
        x0 = as_vector("x0", x0, len(self.params.log_D))
        times = np.r_[end, np.maximum(t, end)]
        return ode.solve(lambda _, x: self.drift(x), x0, times, "rk4", dt=1.001 * SLOT / self.series.pace)[1:]

    def _standard(self, x: ArrayLike) -> Array:
        """States in the networks' units."""
        x = as_array("x", x)
        d = len(self.params.log_D)
        if x.shape[-1:] != (d,) or x.size == 0:
            raise ValueError(f"x must hold states, in shape (..., {d}); got {x.shape}.")
        return self.series.state_units.standardise(x)
