"""One fit of protein with a rough kernel, by whichever release is on the path. Prints JSON."""

import json
import sys
from functools import partial

import kernridge
from harness import measure
from workloads import workload

# Those of greatest likelihood on the standardised columns, rounded.
LENGTH_SCALES = [1.2, 2.7, 3.4, 0.9, 1.2, 1.0, 0.47, 1.1, 1.6]

if __name__ == "__main__":
    data = workload("protein", int(sys.argv[1]), 500)
    lengths = LENGTH_SCALES[: data.X.shape[1]]
    model = kernridge.KernelRidge(1e-3, kernel="matern12", length_scale=lengths, fit_intercept=True)
    run = measure(partial(model.fit, data.X, data.y))
    found = {
        "file": kernridge.__file__,
        "version": kernridge.__version__,
        "solver": f"{model.solver_}, {model.n_iter_} steps",
        "seconds": run.seconds,
        "megabytes": run.megabytes,
        "answer": model.predict(data.X_test).tolist(),
    }
    print(json.dumps(found))
