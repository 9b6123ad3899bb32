"""One device's dense peak TFLOP/s, by GPU and precision. docs/peaks.md lists the sources."""

import re

from ...errors import TelemetryError

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "fp8", "fp4")

# Without sparsity, which doubles the vendors' headline figures, and with FP32 accumulation, as in
# training. None: the GPU lacks the precision, or no source gave its rate.
# fmt: off
PEAK_TFLOPS: dict[str, tuple[float | None, ...]] = {
    #               fp32   tf32   fp16   bf16   fp8    fp4
    "GB300":       (80,    1250,  2500,  2500,  5000,  15000),
    "GB200":       (80,    1250,  2500,  2500,  5000,  10000),
    "B300":        (None,  1125,  2250,  2250,  4500,  None),
    "B200":        (None,  1125,  2250,  2250,  4500,  9000),
    "GH200":       (67,    494.5, 989,   989,   1979,  None),
    "H200 SXM":    (67,    494.5, 989,   989,   1979,  None),
    "H200 NVL":    (None,  None,  836,   836,   None,  None),
    "H100 SXM":    (67,    494.5, 989,   989,   1979,  None),
    "H100 NVL":    (None,  None,  835,   835,   None,  None),
    "H100 PCIe":   (51,    378,   756,   756,   1513,  None),
    "H800 SXM":    (None,  None,  989,   989,   1979,  None),
    "H20":         (None,  None,  148,   148,   None,  None),
    "A100":        (19.5,  156,   312,   312,   None,  None),
    "A800":        (None,  None,  312,   312,   None,  None),
    "A40":         (37.4,  74.8,  149.7, 149.7, None,  None),
    "A30":         (None,  None,  165,   165,   None,  None),
    "A10":         (31.2,  62.5,  125,   125,   None,  None),
    "A10G":        (35,    35,    70,    70,    None,  None),
    "L40S":        (91.6,  183,   362,   362,   733,   None),
    "L40":         (90.5,  90.5,  181,   181,   None,  None),
    "L4":          (30.3,  60,    121,   121,   242,   None),
    "V100 SXM":    (15.7,  None,  125,   None,  None,  None),
    "V100 PCIe":   (14,    None,  112,   None,  None,  None),
    "V100S":       (16.4,  None,  130,   None,  None,  None),
    "T4":          (8.1,   None,  65,    None,  None,  None),
    "RTX PRO 6000":       (126,   251.9, 503.8, 503.8, 1007.6, 2015.2),
    "RTX PRO 6000 MAX Q": (109.7, 219.5, 438.9, 438.9, 877.9,  1755.7),
    "RTX 6000 ADA":       (91.1,  182.1, 364.2, 364.2, 728.5,  None),
    "RTX A6000":   (38.7,  77.4,  154.8, 154.8, None,  None),
    "RTX 5090":    (None,  None,  209.5, 209.5, None,  None),
    "RTX 4090":    (82.6,  82.6,  165.2, 165.2, 330.3, None),
    "RTX 3090":    (35.6,  35.6,  71,    71,    None,  None),
    "MI355X":      (157.3, None,  2500,  2500,  5000,  10100),
    "MI350X":      (144.2, None,  2300,  2300,  4600,  None),
    "MI325X":      (163.4, 653.7, 1307,  1307,  2610,  None),
    "MI300X":      (163.4, 653.7, 1307,  1307,  2610,  None),
    # Software sees each of these cards as two devices, with half of its rate each.
    "MI250X":      (47.85, None,  191.5, 191.5, None,  None),
    "MI250":       (45.25, None,  181,   181,   None,  None),
}
# fmt: on

# Words in a driver's name for a GPU that do not change its peak. Any other word (Laptop, Ti, MIG)
# may, so such a name is unknown and is not taken for its nearest neighbour.
_FILLER = re.compile(
    r"NVIDIA|TESLA|GEFORCE|AMD|INSTINCT|RTX|OAM|AC|3E|SXM\d?|PCIE|HBM\d?E?|\d+ ?GB?"
    r"|DGXS|VF|GENERATION|BLACKWELL|SERVER|WORKSTATION|EDITION"
)
_ALIASES = {"float32": "fp32", "float16": "fp16", "half": "fp16", "bfloat16": "bf16"}


def precision_named(name: object) -> str:
    """Our name for a precision, which may be given as a torch dtype."""
    spelled = str(name).lower().removeprefix("torch.")
    precision = "fp8" if spelled.startswith("float8") else _ALIASES.get(spelled, spelled)
    if precision not in PRECISIONS:
        raise TelemetryError(f"The precision is {name!r}. Give one of {', '.join(PRECISIONS)}.")
    return precision


def model_named(gpu: str) -> str | None:
    """The table's row for a name such as `NVIDIA A100-SXM4-80GB`. A bare `H100` is the SXM part."""
    words = re.findall(r"\d+ GB\b|[A-Z0-9]+", gpu.upper())
    chip = " ".join(word for word in words if not _FILLER.fullmatch(word))
    board = "PCIe" if "PCIE" in words else "SXM"
    return next((m for m in (f"{chip} {board}", chip, f"RTX {chip}") if m in PEAK_TFLOPS), None)


def peak_tflops(gpu: str, precision: str) -> float:
    model = model_named(gpu)
    if model is None:
        raise TelemetryError(
            f"The peak FLOP/s of {gpu!r} is unknown. Give Workload(peak_tflops=...): one device's "
            f"dense {precision} rate, half of a figure quoted with sparsity. "
            f"Known GPUs: {', '.join(PEAK_TFLOPS)}."
        )
    rates = {p: rate for p, rate in zip(PRECISIONS, PEAK_TFLOPS[model], strict=True) if rate}
    if precision not in rates:
        raise TelemetryError(
            f"No {precision} peak is known for the {model}. Give Workload(precision=...), one of "
            f"{', '.join(rates)}, or Workload(peak_tflops=...)."
        )
    return float(rates[precision])
