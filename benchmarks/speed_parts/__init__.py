"""The parts of the speed table. Each module's `rows` measures as it yields."""

import time
from collections.abc import Callable
from statistics import median

Row = tuple[str, str, str, str, str]


def seconds(value_s: float) -> str:
    return f"{value_s:.3g} s" if value_s >= 0.9995 else f"{value_s * 1e3:.3g} ms"


def within(what: str, found_s: float, target_s: float | None = None, beside: str = "") -> Row:
    if target_s is None:
        return what, seconds(found_s), beside, "", ""
    return what, seconds(found_s), beside, seconds(target_s), "yes" if found_s <= target_s else "NO"


def faster(what: str, our_s: float, peer: str, their_s: float, target: float) -> Row:
    ratio = their_s / our_s
    found = f"{seconds(our_s)}: {ratio:,.{0 if ratio >= 10 else 2}f} times as fast"
    met = "yes" if ratio >= target else "NO"
    return what, found, f"{peer}: {seconds(their_s)}", f"{target:g} times", met


def timed(work: Callable[[], object], repeats: int = 9) -> float:
    """The median wall time, after one run that is not counted."""
    times_s = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - began)
    return median(times_s[1:])
