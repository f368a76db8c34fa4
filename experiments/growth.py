"""How a changepoint fit's time and memory grow with the data, the chains, the series and the cores.

    python experiments/growth.py [data] [chains] [series] [cores]

Every figure is from a process of its own: the time of a second, warm call, and the peak memory of both.
"""

import json
import sys

from measure import header, in_new_process, peak_gigabytes, row, timed
from workloads import steps

import jaxrj


def run(n, k, chains=0, draws=0, series=0, noise="exponential"):
    family = jaxrj.families.Exponential() if noise == "exponential" else jaxrj.families.Gaussian()
    model, options = jaxrj.Changepoints(family), {"chains": chains or None}
    options |= {"draws": draws, "warmup": 32} if draws else {}

    def call(seed):
        if series:
            ys = [steps(n, k, noise, seed + i)[0] for i in range(series if seed else min(series, 200))]
            return timed(jaxrj.sample_many, model, ys).wall
        y = steps(n, k, noise, seed)[0]
        return timed(lambda: jaxrj.sample(model, y, **options).changes).wall

    call(0)
    return {"seconds": call(1), "gigabytes": peak_gigabytes()}


PARTS = {
    "data": [
        {"n": n, "k": n // 2000, "noise": z} for z in ("exponential", "gaussian") for n in (10**5, 10**6)
    ],
    "chains": [{"n": 10_000, "k": 20, "chains": chains, "draws": 64} for chains in (128, 1280)],
    "series": [{"n": 1000, "k": 8, "series": series} for series in (100, 1000)],
    "cores": [{"n": 10_000, "k": 20, "chains": 256, "draws": 1000, "cores": cores} for cores in (1, 2)],
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(run(**json.loads(sys.argv[2]))))
        sys.exit()
    header("setting", "seconds", "peak GB")
    for part in sys.argv[1:] or PARTS:
        for setting in PARTS[part]:
            name = ", ".join(f"{key} {value}" for key, value in setting.items())
            cores = setting.pop("cores", None)
            found = in_new_process(__file__, "--one", json.dumps(setting), cores=cores)
            row(name, f"{found['seconds']:.2f}", f"{found['gigabytes']:.2f}")
