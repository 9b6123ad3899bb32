"""What each framework prints, as patterns that both RE2 and Python's `re` can run.

Nothing of a line is kept but what a group captures, and no group can hold free text. That is how
the tokens and environment dumps in a log stay out of every report.
"""

from ...core.causes import CHECKPOINT_WRITE, EVALUATION

_COUNT = r"(?P<step>\d{1,3}(?:,\d{3}){1,3}|\d{1,12})"
_OF = r"(?: ?(?:/|of) *(?P<total>\d{1,12}))?"
_ENDS = r"(?:$|[^\w.]|\.0*(?:$|[^\w.]))"

STEPS = {
    # `Training epoch 0, iteration 17/99 | lr: 2.7e-06 | global_step: 17 | reduced_train_loss: 11`
    "NeMo": rf"[ ,|]global_step(?:: |=){_COUNT}(?:\.0*)?(?: \||, consumed| epoch)",
    # `iteration 50/ 50 | consumed samples: 6400 | elapsed time per iteration (ms): 14947`
    "Megatron-LM": rf"iteration +{_COUNT}/ *(?P<total>\d{{1,12}}) \| (?:consumed|elapsed)",
    # `epoch=0/micro_step=10/global_step=10, RunningAvgSamplesPerSec=265.3`
    "DeepSpeed": rf"/global_step={_COUNT}, ",
    # `[Rank 0] step=10, skipped=10, lr=[5e-05]`
    "DeepSpeed's optimiser": rf"\] step={_COUNT}, skipped=",
    # torchtitan's `step: 10  loss: 6.42`, and anyone's `Iteration 120/500` or `"global_step": 120`
    "step": r"(?i)(?:^|[^\w/-]|(?:global|train|training)[_/])(?:step|iter|iteration)"
    rf"['\"]?[ :=#\[(]+{_COUNT}{_OF}{_ENDS}",
    # `100/20000 train_loss: 3.64`, `Epoch: [3][100/5004]`, `Train: 3 [ 100/5004 (2%)]`
    "count": rf"(?:^|[\]:] |[\])\d] {{0,2}}\[) *{_COUNT} ?/ *(?P<total>\d{{1,12}})"
    r"(?:\]| \( *\d+%\)\]| +\w*loss)",
    # tqdm, as in the Hugging Face Trainer and Lightning: ` 45%|████▌     | 450/1000 [07:30<09:10`
    "bar": rf"%\|[^|]*\| *{_COUNT}/(?P<total>\d{{1,12}}) \[\d",
}
"""A line is read by the first that fits it, and a log by the first that gives it a clock."""
GENERIC = ("step", "count", "bar")
"""Their numbers may be anything's, and may start afresh in each epoch."""

LOSS = r"(?i)loss"
TRAINING = r"(?i)train(?:ing)?[ _/]?loss|train_step_timing"
VALIDATING = (
    r"(?i)(?:^|[^a-z])(?:val|valid|eval|(?:valid|evalu)at(?:e|ing|ion)|test(?:ing)?)"
    r"(?:[ _/:\])]|$)|(?:^|[ \[(])dev[ :\])_]"
)
IN_PASSING = r"(?i)\b(?:at|on|from|for|to|after|until|every|per|warm-?up) (?:global.)?(?:step|iter)"
OTHER_BAR = (
    r"(?i)(?:load|map|fetch|shard|valid|eval|test|sanity|generat|tokeniz|filter|writ|predict"
    r"|captur|process|resolv)[^|\]]*%\||examples/s"
)
EPOCH = r"(?i)(?:epoch(?:\(train\))?|\bep|\btrain:)['\" :=#\[]*(?P<amount>\d{1,6})"
_AMOUNT = r"(?P<amount>\d{1,9}(?:\.\d{1,9})?)"
STEP_TIMES = [
    rf"elapsed time per iteration \((?P<unit>m?s)\): {_AMOUNT}",  # Megatron-LM
    rf"train_step_timing in (?P<unit>s)[:=] ?{_AMOUNT}",  # NeMo
    rf"(?i)\b(?:step[ _]time|iter[ _]time|dt|time)[:= ]+{_AMOUNT} ?(?P<unit>ms)\b",
]
ELAPSED = [
    r"\d \[(?:(?P<h>\d{1,4}):)?(?P<m>\d\d):(?P<amount>\d\d)<",
    rf"(?i)\b(?:train_time|total_time|elapsed(?:[ _]time)?)[:= ]+{_AMOUNT} ?(?P<unit>ms|s|m|h)",
]

_SECONDS = r"(?P<seconds>\d{1,9}(?:\.\d{1,9})?)"
_SAVED = r"(?:the |a )?(?:full |final |best )?(?:model )?checkpoint\b"
PHASES = {
    r"(?i:(?:not|skip|skipping|error|failed|before|when|while) saving)": None,
    # torchtitan; NeMo
    rf"Finished saving the checkpoint[ a-z()]*in {_SECONDS} s": (CHECKPOINT_WRITE, "end"),
    rf"Global Checkpoint Save .* Save duration: {_SECONDS}s": (CHECKPOINT_WRITE, "end"),
    # Megatron-LM and NeMo; DeepSpeed
    rf"(?i:saved {_SAVED}|checkpoint saved)|Checkpoint \S+ is ready now": (CHECKPOINT_WRITE, "end"),
    # Megatron-LM, torchtitan and the Hugging Face Trainer; DeepSpeed; NeMo
    rf"(?i:saving {_SAVED}|saving (?:the )?(?:final )?model(?: to| \.\.\.|$))"
    r"|Checkpoint \S+ is about to be saved|Checkpoint save for step \d+ started": (
        CHECKPOINT_WRITE,
        "begin",
    ),
    # The Hugging Face Trainer; Megatron-LM
    rf"'eval_runtime': '?{_SECONDS}": (EVALUATION, "end"),
    r"validation loss at |(?i:(?:evaluation|validation) (?:finished|completed?|done))": (
        EVALUATION,
        "end",
    ),
    # The Hugging Face Trainer and DeepSpeed; Megatron-LM; NeMo and Lightning
    r"(?i:\*\*\* evaluat|(?:running|starting|start) (?:evaluation|validation)\b)"
    r"|Evaluating on \d+ samples|Validation: iteration|Validation DataLoader \d": (
        EVALUATION,
        "begin",
    ),
}

_BUS = r"(?P<bus>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.\d)?"
_HOST = r"(?P<host>[\w.-]{1,63})"
_CODE = r"(?P<code>-?\d{1,5})"
SYSTEM = {
    "xid": rf"NVRM: Xid \((?:PCI:)?{_BUS}[^)]*\): (?P<code>\d{{1,4}})",
    "fallen": rf"NVRM: GPU (?:at )?{_BUS}:? (?:GPU )?has fallen off the bus",
    # The last line of three. The bus id is in the first.
    "gone": r"NVRM: fallen off the bus and is not responding",
    "uuid": rf"NVRM: GPU at (?:PCI:)?{_BUS}: (?P<uuid>GPU-[0-9a-f-]{{36}})",
    "switch": rf"SXid \(PCI:{_BUS}\): {_CODE}, (?P<how>Fatal|Non-fatal)",
    "pcie": rf"(?P<driver>nvidia|amdgpu|pcieport|mlx5_core) {_BUS}: (?:AER: )?"
    r"PCIe Bus Error: severity=(?P<how>Corr|Uncorr)",
    "host_oom": r"[Oo]ut of memory: Kill(?:ed)? process|Detected \d+ oom[-_]kill event",
}
"""The kernel's, in `dmesg` and syslog."""
SYSLOG_HOST = rf":\d\d\S* {_HOST} kernel: "
SYSTEM_LOG = r"(?m)^(?:\S+ +){1,5}kernel: |^(?:\[ *\d+\.\d{6}\] .*\n){5}|^kern +:"
RANK = r"\[(?:rank|Rank )(?P<rank>\d{1,6})\]"

JOB = {
    "nccl_timeout": r"Watchdog caught collective operation timeout: WorkNCCL\("
    r"(?:SeqNum=(?P<number>\d{1,12}), )?OpType=(?P<operation>[A-Z_]{1,40}),"
    r".*?Timeout\(ms\)=(?P<ms>\d{1,12})",
    "oom": r"(?:CUDA|HIP) out of memory\. Tried to allocate "
    r"(?P<size>[\d.]{1,12} (?:[KMG]iB|bytes))(?:(?:\. | \()GPU (?P<gpu>\d{1,3}))?"
    r"|(?:Error: (?:CUDA|HIP)|(?:CUDA|HIP) error:) out of memory(?::|$)",
    "ecc": r"CUDA (?:error|failure):? '?uncorrectable ECC error",
    "link": r"CUDA (?:error|failure):? '?uncorrectable NVLink error",
    "cuda": r"CUDA error: (?P<what>an illegal memory access|an illegal instruction"
    r"|device-side assert|unspecified launch failure|misaligned address)",
    "traceback": r"Traceback \(most recent call last\)",
    "ignored": r"Exception ignored|Exception in thread |--- Logging error ---",
    "finished": r"(?i:training (?:is |has )?(?:complete[d.!]|finished|done)|finished training)",
    "signal": r"Fatal Python error: (?P<what>Aborted|Segmentation fault|Bus error)",
    # torchrun; DeepSpeed's launcher; srun
    "exit": rf"(?:failed \(exitcode: |exits with return code = ){_CODE}",
    "task": rf"srun: error: {_HOST}: tasks? [\d,-]+: "
    r"(?P<what>Exited with exit code \d{1,3}|Segmentation fault|Aborted|Bus error|Killed)",
    "shell": r": line \d+: +\d+ (?P<what>Killed|Segmentation fault|Aborted|Bus error) .*"
    r"(?:python|torchrun|deepspeed|accelerate)",
    "node": r"CANCELLED AT \S+ DUE TO NODE FAILURE",
    "cancelled": r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT|KeyboardInterrupt$"
    r"|SignalException: Process \d+ got signal|Received \S+ death signal",
    "exception": r"(?:^|[\]:] ?|[|)\dZ] |std(?:out|err) F )\s*(?:\w+\.)*"
    r"(?P<what>[A-Z][A-Za-z]{0,40}(?:Error|Exception)|Exception|StopIteration)(?::|$)",
    # torchrun's summary of its workers' failures
    "root_cause": r"Root Cause \(first observed failure\)",
    "failed_at": r"  time      : 2\d{3}-",
    "failed_host": rf"  host      : {_HOST}",
    "failed_rank": r"  rank      : (?P<rank>\d{1,6}) \(local_rank: (?P<gpu>\d{1,3})\)",
    # torchtitan; Megatron-LM; the Hugging Face Trainer and DeepSpeed; anyone
    "start": r"Training starts at step|before the start of training step|\* Running training \*"
    r"|Number of trainable parameters|(?i:resum(?:ing|ed) (?:training )?from)",
}

_NUMBER = r"\d[\d,]{0,20}(?:\.\d{1,9})?"
FACTS = (
    # torchtitan
    rf"Total parameter count: dense .* active (?P<active>{_NUMBER})",
    rf"size: (?P<parameters>{_NUMBER}) total parameters",
    rf"global batch size (?P<batch>{_NUMBER}), .*sequence length (?P<length>\d{{1,9}})",
    r"CUDA capacity: (?P<gpu>(?:NVIDIA|AMD|Tesla)(?: [\w-]{1,16}){1,4}) with",
    r"device mesh with parallelism: pp=(?P<pp>\d{1,6}), dp_replicate=(?P<replicas>\d{1,6}), "
    r"dp_shard=(?P<shards>\d{1,6}), cp=(?P<cp>\d{1,6}), tp=(?P<tp>\d{1,6})",
    r"Building \d-D device mesh with \[[\w', ]*\], \[(?P<mesh>\d{1,6}(?:, \d{1,6})*)\]",
    # Megatron-LM
    rf"Total number of active parameters in billions: (?P<active_e9>{_NUMBER})",
    rf"Total number of parameters in billions: (?P<parameters_e9>{_NUMBER})",
    rf" global_batch_size \.+ (?P<batch>{_NUMBER})",
    rf" seq_length \.+ (?P<length>{_NUMBER})",
    r" num_experts \.+ \[?(?P<experts>\d{1,6})",
    r" rampup_batch_size \.+ \['?(?P<ramps_up>\d)",
    r" fp8 \.+ (?P<fp8>hybrid|e4m3)",
    # Megatron-LM, DeepSpeed and home-made logs
    r"(?:^| |dist_)world_size(?: \.+ |: ?|=)(?P<devices>\d{1,6})(?:$|\s)",
    rf"(?:^| )model_params: ?(?P<parameters>{_NUMBER})(?:$|\s)",
    rf"(?:^| )number of parameters: (?P<parameters_e6>{_NUMBER})M",
    rf"(?:train_batch_tokens|tokens per iteration will be): ?(?P<tokens>{_NUMBER})",
)

RULES = {**SYSTEM, **{pattern: pattern for pattern in (*PHASES, *FACTS)}, **JOB}
"""For lines that are no step. The first that fits a line reads it."""
