"""The budget bar."""

from collections.abc import Callable, Sequence

from ...core.causes import COMPUTE, UNDERFED
from ...core.wording import duration
from ...model.budget.ledger import Bucket, worded_shares
from ..colours import fill
from ..export import Payload

NEGLIGIBLE = 0.001
"""Of the window. A long legend leaves out less than this, and any legend so little Underfed."""
LONG_LEGEND = 7


def budget(buckets: Sequence[Bucket], amount: Callable[[float], str] = duration) -> list[Payload]:
    """`amount` words a bucket's seconds."""
    least_s = NEGLIGIBLE * sum(bucket.seconds for bucket in buckets)
    crowded = len(buckets) > LONG_LEGEND
    shares = worded_shares(buckets)
    return [
        {
            "name": name,
            "fill": fill(name),
            "seconds": seconds,
            "percent": shares[name],
            "amount": amount(seconds),
        }
        for name, seconds, _ in buckets
        if seconds >= least_s or not (name == UNDERFED or (crowded and name != COMPUTE))
    ]
