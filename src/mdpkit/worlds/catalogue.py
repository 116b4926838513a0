"""The list of the gallery's models, with the checks of their parameters. `mdpkit.gallery` fills it."""

import inspect
from collections.abc import Callable
from functools import wraps
from numbers import Real
from typing import ParamSpec

from mdpkit.model.mdp import MDP
from mdpkit.planning.objectives.discounted import Discounted
from mdpkit.planning.objectives.total import Total
from mdpkit.support.errors import ModelError

Parameters = ParamSpec("Parameters")

MODELS: dict[str, Callable[..., MDP]] = {}
"""Each model's function, by name."""

OBJECTIVES: dict[str, Discounted | Total] = {}
"""The objective with which each model is usually set."""


def load(description: str) -> MDP:
    """The model that a text such as "forest" or "forest:ages=10,fire=0.05" describes."""
    name, _, settings = description.replace(" ", "").partition(":")
    if (build := MODELS.get(name.replace("-", "_"))) is None:
        raise ModelError(f"The gallery has no model {name!r}. Choose from {', '.join(MODELS)}.")
    known, given = inspect.signature(build).parameters, {}
    for setting in filter(None, settings.split(",")):
        key, _, text = setting.partition("=")
        if (key := key.replace("-", "_")) not in known:
            defaults = ",".join(f"{key}={parameter.default}" for key, parameter in known.items())
            raise ModelError(f"{name} has no parameter {key!r}. Its defaults are {name}:{defaults}.")
        try:
            given[key] = int(text) if text.lstrip("-").isdecimal() else float(text)
        except ValueError:
            raise ModelError(f"{name}: {key} is {text!r}. Give a number, as in {key}={known[key].default}.") from None
    return build(**given)


def exhibit(
    objective: Discounted | Total, **limits: tuple[float, float]
) -> Callable[[Callable[Parameters, MDP]], Callable[Parameters, MDP]]:
    """List a model, and hold its parameters to their annotated types and to their `limits`."""

    def listed(build: Callable[Parameters, MDP]) -> Callable[Parameters, MDP]:
        @wraps(build)
        def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> MDP:
            settings = inspect.signature(build).bind(*arguments, **keywords).arguments
            for key, value in settings.items():
                whole, (low, high) = build.__annotations__[key] is int, limits.get(key, (-1e100, 1e100))
                if not (isinstance(value, Real) and low <= float(value) <= high) or (whole and value % 1):
                    wanted = f"a {'whole ' * whole}number from {low:,} to {high:,}"
                    raise ModelError(f"{build.__name__}: {key} is {value!r}. It must be {wanted}.")
                settings[key] = int(float(value)) if whole else value
            return build(**settings)  # type: ignore[call-arg]

        MODELS[build.__name__], OBJECTIVES[build.__name__] = checked, objective
        return checked

    return listed
