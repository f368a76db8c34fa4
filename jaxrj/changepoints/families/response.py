"""How one column's values relate to the real line on which the general model is additive."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jaxrj.priors.arrays import namespace, special_functions
from jaxrj.priors.settings import choice, number, settings, static

_NAMES = {1.0: "", 0.5: "square-root", 0.0: "log"}


@settings
class Response:
    """A value v is observed as y, and link(v) = centre + noise · (the sum of the model's parts).

    Args:
        link: "power" (Box and Cox's), "logit", "arcsine", or "probit" for booleans.
        power: of the "power" link; 0 is the logarithm.
        resolution: y is v rounded down to a multiple of this, or v itself if this is 0.
        floored: whether any v below 0 is observed as 0.
        zeros: whether exact zeros come and go by a process of their own, as if they were a boolean column.
        weighting: the noise's precision is proportional to this power of the exposure or the trials.
        centre, noise, spread: on the link's scale, the rough middle of the values, size of the noise, and
            reach of the level. The priors are scaled to them.
    """

    link: str = static(default="power")
    power: float = 1.0
    resolution: float = 0.0
    floored: bool = False
    zeros: bool = False
    weighting: float = 0.0
    centre: float = 0.0
    noise: float = 1.0
    spread: float = 8.0

    def __post_init__(self) -> None:
        choice("link", self.link, ("power", "logit", "arcsine", "probit"))
        for name in ("power", "resolution", "weighting"):
            number(name, vars(self)[name], -1e-300)
        number("centre", self.centre)
        number("spread", self.spread, number("noise", self.noise, 0), 2e5 * self.noise)

    @property
    def scale_name(self) -> str:
        """Empty for the data's own scale."""
        return _NAMES.get(self.power, f"power {self.power:g}") if self.link == "power" else self.link

    def transform(self, v: Any) -> NDArray[Any]:
        with np.errstate(divide="ignore"):
            if self.link == "power":
                z = v**self.power if self.power else np.log(v)
            elif self.link == "arcsine":
                z = np.arcsin(np.sqrt(v))
            else:
                z = (special.logit if self.link == "logit" else special.ndtri)(v)
        return (z - self.centre) / self.noise

    def restore(self, z: Any) -> NDArray[Any]:
        """Undo `transform`."""
        xp, functions = namespace(z), special_functions(z)
        z = self.centre + self.noise * xp.asarray(z, float)
        if self.link == "arcsine":
            return xp.sin(z.clip(0, np.pi / 2)) ** 2
        if self.link != "power":
            return (functions.expit if self.link == "logit" else functions.ndtr)(z)
        return (
            z if self.power == 1 else z.clip(0) ** (1 / self.power) if self.power else xp.exp(z.clip(max=300))
        )

    def log_jacobian(self, y: Any) -> Any:
        """From the density of a transformed value, or the probability of an interval, to the density of y."""
        if self.resolution:
            return -np.log(self.resolution)
        if self.link == "power":
            slope = special.xlogy(self.power - 1, y) + np.log(self.power or 1.0)
        else:
            slope = -np.log(y * (1 - y)) if self.link == "logit" else -0.5 * np.log(4 * y * (1 - y))
        return slope - np.log(self.noise)

    def _divisor(self, data: dict[str, Any]) -> Any:
        if self.link == "probit":
            return 2.0
        return data["trials"] + 1 if "trials" in data else data.get("exposure", 1.0)

    def inside(self, y: Any, share: Any, data: dict[str, Any]) -> NDArray[Any]:
        """The transformed value that lies a `share` of the way through the interval that y stands for."""
        return self.transform((y + share * self.resolution) / self._divisor(data))

    def interval(self, y: Any, data: dict[str, Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        lower, upper = self.inside(y, 0.0, data), self.inside(y, 1.0, data)
        full = y == data["trials"] if "trials" in data else False
        return np.where(self.floored & (y == 0), -np.inf, lower), np.where(full, np.inf, upper)

    def observe(self, z: Any, data: dict[str, Any]) -> NDArray[Any]:
        """The y that a transformed value gives."""
        y = self.restore(z) * self._divisor(data)
        y = self.resolution * np.floor(y / self.resolution) if self.resolution else y
        most = 1.0 if self.link == "probit" else data.get("trials", np.inf)
        return np.clip(y, 0.0 if self.floored else -np.inf, most)

    def level(self, z: Any, data: dict[str, Any]) -> NDArray[Any]:
        """A transformed level in the units of y, for each unit of exposure or trial. That of a boolean is its
        probability."""
        v = self.restore(z)
        if self.link == "probit":
            return v
        if "trials" in data:
            return ((v * (data["trials"].mean() + 1) - 0.5) / data["trials"].mean()).clip(0, 1)
        v = v - self.resolution / 2 / np.mean(data.get("exposure", 1.0))
        return v.clip(0) if self.floored else v

    def weights(self, data: dict[str, Any], usual: dict[str, Any] | None = None) -> Any:
        """The known factor in each point's precision, which is about 1 in the `usual` data."""
        size, typical = (each.get("trials", each.get("exposure", 1.0)) for each in (data, usual or data))
        return (size / np.nanmean(typical)) ** self.weighting


BOOLEAN = Response("probit", resolution=1.0, floored=True, spread=1.5)
