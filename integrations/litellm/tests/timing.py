"""Times calls to a routed and to a plain model group of one proxy, in turn."""

import statistics
import tempfile
import time
from pathlib import Path

from rig import running

ARMS = {"a": {}, "b": {}, "c": {}}
WARM_UP, CALLS = 100, 1000

with (
    tempfile.TemporaryDirectory() as folder,
    running(Path(folder), {"routed": ARMS, "plain": ARMS}, 10, {}) as rig,
):
    times_ms = {"routed": [], "plain": []}
    for _ in range(WARM_UP + CALLS):
        for group, times in times_ms.items():
            # LiteLLM logs a call after answering it, which would be charged to the next.
            time.sleep(0.02)
            start = time.perf_counter()
            response = rig.chat(group).raise_for_status()
            times.append((time.perf_counter() - start) * 1000)
            assert ("x-pointsman-envelope" in response.headers) == (group == "routed")
    routed, plain = (statistics.median(times[WARM_UP:]) for times in times_ms.values())
    print(f"median: plain {plain:.2f} ms, routed {routed:.2f} ms, added {routed - plain:.2f} ms")
