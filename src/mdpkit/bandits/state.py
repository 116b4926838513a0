"""The saved agent: a stored format, described in docs/bandits.md, that every later version must be able to read."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from mdpkit.support.errors import ModelError
from mdpkit.support.files import PathLike

FORMAT = "mdpkit-agent"
VERSIONS = 1, 2, 3

Part = TypeVar("Part")
Name = str | int
Count = Annotated[int, Meta(ge=0, le=2**53)]
Moderate = Annotated[float, Meta(ge=-1e150, le=1e150)]
Hexadecimal = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]  # Many JSON tools would round a number of 128 bits.


class Preamble(Struct):
    """What every version begins with."""

    format: str
    version: int


class SavedStrategy(Struct, forbid_unknown_fields=True):
    """A name in the catalogue, and the arguments for it."""

    name: str
    settings: dict[str, Any]


class SavedArm(Struct, forbid_unknown_fields=True, gc=False):
    """All that has been learned of one arm."""

    name: Name
    estimate: Moderate
    count: Count
    memory: Moderate


class Pending(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A decision whose reward is awaited."""

    id: Count
    arm: Name | None
    """None once the arm has been retired."""
    available: list[Name] | None
    """None where every arm was available."""
    overtaken: bool = False
    """Since version 3: whether another decision's reward has come in since it was made."""


class SavedGenerator(Struct, forbid_unknown_fields=True):
    """NumPy's PCG64, and the uniform numbers that it has made but that are not yet used."""

    state: Hexadecimal
    increment: Annotated[str, Meta(pattern="^[0-9a-f]{31}[13579bdf]$")]
    spare_bits: Annotated[int, Meta(ge=0, lt=2**32)] | None
    draws: list[Annotated[float, Meta(ge=0, lt=1)]]

    @classmethod
    def of(cls, state: Any, draws: list[float]) -> "SavedGenerator":
        """From NumPy's `state`, and the `draws` that are left."""
        spare_bits = state["uinteger"] if state["has_uint32"] else None
        return cls(f"{state['state']['state']:032x}", f"{state['state']['inc']:032x}", spare_bits, draws)

    def numpy_state(self) -> Any:
        """The state as NumPy takes it."""
        return {
            "bit_generator": "PCG64",
            "state": {"state": int(self.state, 16), "inc": int(self.increment, 16)},
            "has_uint32": int(self.spare_bits is not None),
            "uinteger": self.spare_bits or 0,
        }


class State(Preamble, forbid_unknown_fields=True, omit_defaults=True):
    """The whole file."""

    strategy: SavedStrategy
    reward_range: tuple[float, float]
    arms: list[SavedArm]
    decisions: Count
    pending: list[Pending]
    generator: SavedGenerator
    samples: list[tuple[Name, list[float]]] = []
    """Version 2 has draws from the posteriors, made in advance. They hold nothing learned, and go unused."""

    def __post_init__(self) -> None:
        names, last = {arm.name for arm in self.arms}, 0
        for decision in self.pending:
            if not last < decision.id <= self.decisions:
                raise ModelError(f"The pending decision {decision.id} is repeated, out of order or not yet made")
            offered = names if decision.available is None else decision.available
            if decision.arm is not None and (decision.arm not in names or decision.arm not in offered):
                raise ModelError(f"The pending decision {decision.id} has the unknown arm {decision.arm!r}")
            if decision.available and len(set(decision.available)) < len(decision.available):
                raise ModelError(f"The pending decision {decision.id} lists an available arm twice")
            last = decision.id


def decode(text: bytes) -> State:
    """The state in the JSON `text`. Raises `ModelError` unless it is sound."""
    preamble = _parse(text, Preamble, "It is not a saved agent")
    if preamble.format != FORMAT:
        raise ModelError(f"Its format is {preamble.format!r}, not {FORMAT!r}.")
    if preamble.version not in VERSIONS:
        raise ModelError(f"It has version {preamble.version}, which this mdpkit cannot read. Upgrade mdpkit.")
    return _parse(text, State, f"It does not fit version {preamble.version} of the format")


def _parse(text: bytes, kind: type[Part], fault: str) -> Part:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ModelError(f"{fault}: {error}.") from None


def encode(state: State) -> bytes:
    """`state` as JSON that is known to read back, whatever a user's own strategy has left in the state."""
    text = msgspec.json.format(msgspec.json.encode(state)) + b"\n"
    try:
        if state.strategy.name.startswith("custom:"):
            decode(text)
    except ValueError as error:
        raise ModelError(f"The agent was not saved, since it could not be loaded again. {error}") from None
    return text


def locked(path: PathLike) -> AbstractContextManager[object]:
    """The right to replace the state file `path`. The system takes it back from a process that dies."""
    from filelock import FileLock

    Path(path).parent.stat()  # FileLock would make a mistyped folder.
    return FileLock(f"{Path(path).resolve()}.lock", poll_interval=0.005)
