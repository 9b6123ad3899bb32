"""What one stack says: the user's own line, the cause, and whether it works or waits.

A stack is its frames, the outermost first, joined by `;`. A frame is `file:line in function`, and
begins with `<` unless it is the user's own.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ....core import causes

_ANY = r"\w+"
_FRAMES = {
    causes.GARBAGE_COLLECTION: {"<built-in>": "collect garbage"},
    causes.COMPILATION: {
        "torch/_dynamo/convert_frame": _ANY,
        "torch/_inductor/compile_fx|torch/utils/cpp_extension": r"\w*compile\w*",
        "triton/compiler/compiler|triton/runtime/build|jax/_src/compiler": r"\w*compile\w*",
        "triton/runtime/autotuner": "_bench",
        "jax/_src/interpreters/partial_eval": "trace_to_jaxpr(_dynamic)?",
        "jax/_src/interpreters/mlir": "lower_jaxpr_to_module",
    },
    causes.CHECKPOINT_WRITE: {
        "torch/serialization|safetensors/torch": r"save\w*",
        "torch/distributed/checkpoint/state_dict_saver": r"(async_)?save\w*",
        "accelerate/accelerator": "save_state",
        "transformers/trainer": "save_model",
        "deepspeed/runtime/engine": "save_16bit_model",
        "orbax/checkpoint/.*": "save",
        "": "_?save_(checkpoint|ckpt|pretrained)",
    },
    causes.EVALUATION: {
        "transformers/trainer": "evaluate",
        "loops/evaluation_loop": "run",
        "^[^<].*": "(run_|do_)?(eval|(evaluat|validat)(e|ion))(_(model|loop|epoch))?",
    },
    causes.LOADER_STARVATION: {"torch/utils/data/dataloader|torchdata/.*": _ANY},
    causes.IMPORTS: {"<built-in>": "import"},
    causes.DOWNLOADS: {
        "huggingface_hub/(file_download|_snapshot_download)": r"\w+_download",
        "torch/hub": "download_url_to_file",
        "urllib/request": "urlretrieve",
        "torchvision/datasets/utils|datasets/download/download_manager": r"download\w*",
    },
    causes.LOGGING: {
        "<lib>/logging/__init__|(torch/utils/tensorboard|tensorboardX)/writer": _ANY,
        r"(pytorch|fabric|lightning)/loggers/\w+|wandb/sdk/data_types/.*": _ANY,
        r"transformers/trainer|mlflow/tracking/\w+|wandb/.*(wandb_run|wandb_torch)": r"log(_\w+)?",
        "deepspeed/monitor/monitor": "write_events",
        "<lib>/tqdm/std": "refresh",
    },
    causes.HOST_SYNC: {
        "<built-in>": "item|cpu",
        r"torch/cuda/\w+": "synchronize",
        "torch/_tensor_str": _ANY,
        "jax/_src/(api|array|numpy/array_methods)": "block_until_ready|device_get|_value|_item",
    },
}
"""For each cause, the files and the functions in them that name it. An empty file is any file."""
_PATTERNS = {
    cause: re.compile(
        "|".join(rf"({file})(\.py)?(:\d+)? in ({name})$" for file, name in frames.items())
    )
    for cause, frames in _FRAMES.items()
}
_IN_ANY_PHASE = (causes.COMPILATION, causes.GARBAGE_COLLECTION)
_STANDS_OUT_FROM: dict[str | None, tuple[str, ...]] = {
    causes.IMPORTS: (causes.COMPILATION,),  # Only importing less spares its collections.
    causes.EVALUATION: (*_IN_ANY_PHASE, causes.CHECKPOINT_WRITE),  # Lightning saves in its loop.
}
_COLLECTIVE = re.compile(
    r"torch/distributed/(distributed_c10d|rendezvous|_functional_collectives)\.py|deepspeed/comm/"
)
_MAY_HOLD_A_COLLECTIVE = re.compile("torch/(autograd|nn/parallel|distributed)/|deepspeed/runtime/")
_MODEL = re.compile(
    r"<lib>/(torch/(nn/|optim/|functional|_ops|_inductor/)|jax/|triton/|.*/modeling_\w+\.py)"
)


class Doing(IntEnum):
    """The lower, the likelier it is that the GPU has nothing to do meanwhile."""

    CHORE = 0
    """Host work whose cause is known."""
    OWN_CODE = 1
    MODEL = 2
    """Launching the model's kernels."""
    BACKWARD = 3
    """The same, in a call that also waits for the other ranks' gradients."""
    SYNC = 4
    """Waiting for its own GPU, which may be waiting for the others."""
    COLLECTIVE = 5


class Reading(NamedTuple):
    where: str
    """The user's innermost frame or, where all the code is installed, the innermost of all."""
    cause: str | None
    doing: Doing
    call: str | None
    """The library's frame that explains it."""


@lru_cache(maxsize=4096)
def read_stack(stack: str) -> Reading:
    frames = stack.split(";")
    own = max((n for n, frame in enumerate(frames) if not is_library(frame)), default=-1)
    # A whole job can run inside an import, so only one below the user's line counts.
    named = [
        (cause, frame)
        for n, frame in enumerate(frames)
        if (cause := _cause_of(frame)) and (cause != causes.IMPORTS or n > own)
    ]
    cause, call = _purpose(named)
    python = [frame for frame in frames if not frame.startswith("<built-in>")] or frames
    where = frames[own] if own >= 0 else shown(python[-1])
    doing = _doing(frames[own + 1 :], cause)
    if doing >= Doing.BACKWARD:
        call = frames[-1]
    return Reading(where, cause, doing, call if call and is_library(call) else None)


def is_library(frame: str) -> bool:
    return frame.startswith("<")


def shown(frame: str) -> str:
    return frame.removeprefix("<lib>/").removeprefix("<built-in> in ")


def function_of(frame: str) -> str:
    return frame.rpartition(" in ")[2]


@lru_cache(maxsize=65_536)
def _cause_of(frame: str) -> str | None:
    return next((cause for cause, pattern in _PATTERNS.items() if pattern.search(frame)), None)


def _purpose(named: list[tuple[str, str]]) -> tuple[str | None, str | None]:
    """The outermost cause, since the rest serve it, unless one of them is a chore of its own."""
    first, outermost = dict(reversed(named)), named[0][0] if named else None
    wanted = (*_STANDS_OUT_FROM.get(outermost, _IN_ANY_PHASE), outermost)
    return next(((cause, first[cause]) for cause in wanted if cause in first), (None, None))


def _doing(below: list[str], cause: str | None) -> Doing:
    """`below` is the frames that the user's line called."""
    innermost = below[-1] if below else ""
    if cause in (*_IN_ANY_PHASE, causes.IMPORTS):
        return Doing.CHORE
    if _COLLECTIVE.search(innermost):
        return Doing.COLLECTIVE
    copies_out = cause in (causes.CHECKPOINT_WRITE, causes.LOADER_STARVATION)
    if causes.HOST_SYNC in (cause, _cause_of(innermost)) and not copies_out:
        return Doing.SYNC
    if cause and cause != causes.EVALUATION:
        return Doing.CHORE
    if _MAY_HOLD_A_COLLECTIVE.search(innermost):
        return Doing.BACKWARD
    if _MODEL.match(innermost):
        return Doing.MODEL
    return Doing.CHORE if cause else Doing.OWN_CODE
