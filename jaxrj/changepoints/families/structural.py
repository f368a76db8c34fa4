"""The general family's settings. Its model and its sampler are in `changepoints.structural`."""

from typing import Any

from jaxrj.changepoints.families.response import Response
from jaxrj.priors.settings import choice, integer, settings, static

TRANSFORMS = (None, "identity", "sqrt", "log", "logit")


@settings
class Structural:
    """link(y) = level + slope + cycles + covariates + autoregression + noise, where the noise is a mixture of
    normals. A change is a jump in the level, the slope, the size of the noise, a covariate's coefficient or a
    cycle, in some of the columns. Whatever is left out is settled from the data.

    Args:
        transform: the link: "identity", "sqrt", "log" or "logit".
        trend: whether there is a slope.
        wander: whether the level, the slope and the cycles also move slowly, which is no change.
        autocorrelated: whether there is an autoregression, of order 2.
        components: how many normals the noise mixes, from 1 to 4.
        noise_changes: whether the size of the noise may change.
        factors: how many sources of noise the columns share.
        harmonics: for each of the model's periods, the most harmonics that its cycle may have.
        responses: for each column, a `Response`: its link, its rounding and the scale of its priors.
    """

    transform: Any = static(default=None)
    trend: bool = static(default=True)
    wander: bool = static(default=True)
    autocorrelated: bool = static(default=True)
    components: int = static(default=4)
    noise_changes: bool = static(default=True)
    factors: Any = static(default=None)
    harmonics: Any = None
    responses: Any = None

    name = "Structural"
    data_names = ("exposure", "trials", "covariates")

    def __post_init__(self) -> None:
        choice("transform", self.transform, TRANSFORMS)
        choice("components", self.components, (1, 2, 3, 4))
        for name in ("trend", "wander", "autocorrelated", "noise_changes"):
            choice(name, vars(self)[name], (True, False))
        if self.factors is not None:
            integer("factors", self.factors)
        if self.harmonics is not None:
            counts = self.harmonics if isinstance(self.harmonics, list | tuple) else [self.harmonics]
            vars(self).update(harmonics=tuple(integer("harmonics", count, 1) for count in counts))
        if self.responses is not None:
            responses = tuple(self.responses) if isinstance(self.responses, list | tuple) else ()
            if not responses or not all(isinstance(each, Response) for each in responses):
                raise ValueError(f"responses must be a list of families.Response, not {self.responses!r}.")
            vars(self).update(responses=responses)

    @property
    def plain(self) -> bool:
        """Whether, once settled, it has only levels that jump, under normal noise that isn't rounded."""
        options = self.trend, self.wander, self.autocorrelated, self.noise_changes, self.components > 1
        discrete = any(response.resolution or response.zeros for response in self.responses)
        return not (any(options) or discrete or self.factors or self.harmonics)

    def describe(self) -> str:
        return self.name
