from course_lib.models import arma


def warm() -> None:
    x = arma.simulate(arma.Model([0.5], [0.4], 1.0), 30)
    arma.loglik(arma.fit(x, p=1, q=1).model, x)
