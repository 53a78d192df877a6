"""Compile the sweeps of the Gaussian-process approximation."""

from course_lib.models import vgpa


def warm() -> None:
    model = vgpa.Model(lambda x: -x, D=1.0, R=1.0, mu0=0.0, Sigma0=1.0)
    vgpa.sample(vgpa.fit(model, [0.0, 1.0], [0.0, 1.0], dt=0.25, progress=False))
