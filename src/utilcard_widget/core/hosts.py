"""One machine, under the names that different tools give it."""

import re
from functools import lru_cache


@lru_cache(maxsize=65_536)
def short_host(name: str) -> str:
    """As a scheduler or a kernel names it. Exporters add a domain or a port."""
    host = re.sub(r":\d+$", "", name.lower())
    return host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0]
