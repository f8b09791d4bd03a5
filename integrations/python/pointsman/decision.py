"""What is offered to the sidecar, and what it decides."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Arm:
    """One option for a request. A name alone will do where all arms serve the same model."""

    name: str
    model: str | None = None
    """Arms that name different models are taken to differ in quality."""
    weight: float = 1
    """Its weight in the baseline, which is how you would route without a learner."""


Arms = Iterable[str | Arm]


@dataclass(eq=False)
class Decision:
    """The order in which to try the arms for one request."""

    ranking: list[str]
    choice: str = "offline"
    """How the first arm was chosen. `offline` means without the sidecar, so that nothing is reported."""
    id: str | None = None
    ticket: str | None = field(default=None, repr=False)
    failed: list[str] = field(default_factory=list)
    """The arm of each failed attempt so far."""
    awaited: str | None = None
    """The arm that the sidecar assumes is being called. If no report follows, it counts that as a stall."""


@dataclass(frozen=True)
class Routed(Generic[Answer]):
    """An answer, and the arm that gave it. Without a sidecar there is no id and no envelope."""

    answer: Answer
    arm: str
    decision_id: str | None
    envelope: str | None


def lot(weight: float) -> tuple[float, float]:
    """A random sort key that is the lowest with a chance in proportion to `weight`. Weights of 0 sort last."""
    return random.expovariate(weight) if weight > 0 else math.inf, random.random()
