"""Eryn 1.2.6 on the pulses posterior. `pulses.py` runs this under an interpreter that has Eryn.

Eryn gets every help that a careful user could give it: a vectorised likelihood over the live pulses alone,
random walks scaled to the posterior, and a start at the truth. It prints one line of JSON.
"""

import argparse
import json
import time

import numpy as np
import pulses_posterior as posterior
from eryn.ensemble import EnsembleSampler
from eryn.moves import DistributionGenerateRJ, GaussianMove
from eryn.prior import ProbDistContainer, uniform_dist
from eryn.state import State
from scipy import special

POSTERIOR_SD = {"pulse": np.array([0.25, 0.002, 0.002]), "noise": np.array([0.03])}
BATCHES = 20


def build(y, x, walkers, temperatures, calls):
    def loglikelihood(parameters, groups):
        (height, centre, width), noise = parameters[0].T[..., None], parameters[1][:, 0]
        members = groups[0] == np.arange(len(noise))[:, None]
        signal = members.astype(float) @ (height * np.exp(-0.5 * ((x - centre) / width) ** 2))
        k = members.sum(axis=1)
        calls.append(len(noise))
        # Eryn's prior on k is uniform, so the Poisson weight goes here.
        count = k * np.log(posterior.COUNT_MEAN) - special.gammaln(k + 1)
        return count - 0.5 * ((y - signal) ** 2).sum(axis=1) / noise**2 - len(y) * np.log(noise)

    priors = {
        "pulse": ProbDistContainer(
            {i: uniform_dist(*ends) for i, ends in enumerate(posterior.BOUNDS.values())}
        ),
        "noise": ProbDistContainer({0: uniform_dist(*posterior.NOISE_BOUNDS)}),
    }
    most, fewest = {"pulse": posterior.K_MAX, "noise": 1}, {"pulse": 0, "noise": 1}
    walk = GaussianMove({name: np.diag((0.45 * sd) ** 2) for name, sd in POSTERIOR_SD.items()})
    jump = DistributionGenerateRJ(
        priors, nleaves_max=most, nleaves_min=fewest, gibbs_sampling_setup=["pulse"]
    )
    sampler = EnsembleSampler(
        walkers, {"pulse": 3, "noise": 1}, loglikelihood, priors, branch_names=list(priors), nbranches=2,
        nleaves_max=most, nleaves_min=fewest, moves=walk, rj_moves=[jump], vectorize=True,
        provide_groups=True, tempering_kwargs={"ntemps": temperatures} if temperatures > 1 else {},
    )  # fmt: skip
    lead = temperatures, walkers
    pulses = np.resize(posterior.PULSES, (posterior.K_MAX, 3)) + np.zeros((*lead, 1, 1))
    live = np.tile(np.arange(posterior.K_MAX) < len(posterior.PULSES), (*lead, 1))
    coordinates = {"pulse": pulses, "noise": np.ones((*lead, 1, 1))}
    return sampler, State(coordinates, inds={"pulse": live, "noise": np.ones((*lead, 1), bool)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"steps": 20_000, "walkers": 32, "temperatures": 1, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    np.random.seed(arguments.seed)  # noqa: NPY002, as Eryn draws from the global generator
    calls = []
    sampler, state = build(*posterior.data(), arguments.walkers, arguments.temperatures, calls)
    began = time.process_time()
    run = sampler.sample(state, iterations=arguments.steps, store=False, skip_initial_state_check=True)
    k = np.array([state.branches["pulse"].nleaves[0] for state in run])
    seconds = time.process_time() - began
    # Swaps shuffle the walkers, so the error comes from stretches of time and not from single walkers.
    k = k[-(len(k) * 9 // 10 // BATCHES * BATCHES) :].reshape(BATCHES, -1)
    result = {
        "seconds": seconds,
        "ess": BATCHES * k.var() / k.mean(axis=1).var(ddof=1),
        "likelihoods": sum(calls),
        "k_probability": (np.bincount(k.ravel(), minlength=posterior.K_MAX + 1) / k.size).tolist(),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
