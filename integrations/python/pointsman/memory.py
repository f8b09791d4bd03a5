"""The sidecar's latest rankings for each key, to route by while it is down."""

import random
import threading
import zlib
from collections import OrderedDict, deque
from dataclasses import dataclass, field

from pointsman.decision import Arm, lot

MAX_KEYS = 10_000
# The last ranking alone could be one that tries out a canary, which would then get every request.
RANKINGS_KEPT = 32


@dataclass
class Remembered:
    rankings: deque[list[str]] = field(default_factory=lambda: deque(maxlen=RANKINGS_KEPT))
    off: set[str] = field(default_factory=set)


class Memory:
    def __init__(self) -> None:
        self._keys: OrderedDict[str, Remembered] = OrderedDict()
        self._lock = threading.Lock()

    def note(self, key: str, arms: list[Arm], ranking: list[str]) -> None:
        """Remembers a ranking. An arm that was offered but not ranked has been turned off."""
        with self._lock:
            for name in (key, _family_of(key)):
                remembered = self._keys[name] = self._keys.pop(name, Remembered())
                remembered.off = remembered.off.union(arm.name for arm in arms).difference(ranking)
                # A ranking of one says nothing of an order.
                if len(ranking) > 1:
                    remembered.rankings.append(ranking)
            while len(self._keys) > MAX_KEYS:
                self._keys.popitem(last=False)

    def rank(self, key: str, arms: list[Arm], session: str | None) -> list[str]:
        """One of the latest rankings, less the arms that are off. Arms that it lacks follow, drawn by weight."""
        with self._lock:
            remembered = self._keys.get(key) or self._keys.get(_family_of(key)) or Remembered()
            rankings, off = list(remembered.rankings) or [[]], remembered.off
        draw = random.getrandbits(32) if session is None else zlib.crc32(ascii(session).encode())
        places = {name: place for place, name in enumerate(rankings[draw % len(rankings)])}
        ranked = sorted(arms, key=lambda arm: (places.get(arm.name, len(places)), lot(arm.weight)))
        return [arm.name for arm in ranked if arm.name not in off]


def _family_of(key: str) -> str:
    """The entry that serves keys first used during an outage. The line break keeps it apart from real keys."""
    return key.partition("/")[0] + "\n"
