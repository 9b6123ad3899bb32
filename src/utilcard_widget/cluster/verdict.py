"""A cluster in three sentences: how much is lost, whom to talk to, and what to repair."""

import math

from ..core.causes import NO_JOB
from ..core.wording import count, dollars, listing, share
from .results import Swept


def hours(amount: float) -> str:
    """`0.42`, `12.5`, `1,480`."""
    return (
        f"{amount:,.0f}" if amount >= 100 or not amount else f"{amount:.{1 if amount >= 1 else 2}f}"
    )


def priced(swept: Swept, gpu_hours: float) -> str:
    cost = "" if math.isnan(swept.price) else f" ({dollars(gpu_hours * swept.price)})"
    return f"{hours(gpu_hours)} GPU-hours{cost}"


def unheld_gpu_hours(swept: Swept) -> float:
    return float(swept.budget["gpu_hours"][swept.budget["bucket"] == NO_JOB].sum())


def losses(swept: Swept) -> str:
    jobs, unheld = swept.jobs, unheld_gpu_hours(swept)
    held, lost = jobs["gpu_hours"].sum(), jobs["lost_gpu_hours"].sum()
    if not held:
        none = "No job could be analysed" if len(swept.skipped) else "No job was seen"
        return f"{none}. GPUs stood empty for {priced(swept, unheld)}."
    sentence = f"{count(len(jobs), 'job')} lost {priced(swept, lost)}, "
    sentence += (
        f"{share(100 * lost / held, lost)} of what {'it' if len(jobs) == 1 else 'they'} held."
    )
    return sentence + (f" GPUs with no job took {priced(swept, unheld)} more." if unheld else "")


def next_steps(swept: Swept) -> str:
    sentences = []
    if (worst := next(iter(swept.summaries.values()), None)) and worst.cause:
        whose = f" of {worst.job.user}" if worst.job.user else ""
        how = "It hung." if worst.hung else f"Its main cause is {worst.cause}."
        lost = priced(swept, worst.job.lost_gpu_hours)
        sentences.append(f"Start with {worst.job.title}{whose}, which lost {lost}. {how}")
    if suspects := swept.suspects:
        does = "does" if len(suspects) == 1 else "do"
        sentences.append(f"Check {listing(suspects)}, which {does} more harm than chance explains.")
    return " ".join(sentences)


def summary(swept: Swept) -> str:
    told = ["Simulated data." * swept.store.frame.simulated, losses(swept), next_steps(swept)]
    return " ".join(filter(None, told))
