from course_lib.models import fokker_planck, sde


def warm() -> None:
    sde.simulate(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0])
    fokker_planck.density(lambda t, x: -x, lambda t, x: 1.0, 0.0, [0.0, 1.0], [-1.0, 0.0, 1.0])
