from course_lib.models import kalman


def warm() -> None:
    model = kalman.Model(A=0.5, B=1, Q=1, R=1, m0=0, P0=1)
    x = kalman.simulate(model, 5).x
    kalman.filter(model, x)
    kalman.sample(model, x)
    kalman.em(model, x, max_iter=1)
