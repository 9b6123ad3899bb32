"""What each framework prints, as patterns that both RE2 and Python's `re` can run.

Nothing of a line is kept but what a group captures, and no group can hold free text. That is how
the tokens and environment dumps in a log stay out of every report.
"""

from ...core.causes import CHECKPOINT_WRITE, EVALUATION

_COUNT = r"(?P<step>\d{1,3}(?:,\d{3}){1,3}|\d{1,12})"
_OF = r"(?: ?(?:/|of) *(?P<total>\d{1,12}))?"
_ENDS = r"\.?(?:$|[^\w.])"
_SAYS = rf"['\"]?[ :=#\[(]+\"?{_COUNT}{_OF}{_ENDS}"
# No pattern may test a digit's value: one line speaks for all of its shape. So `10.0` is a step
# only under a key that leaves no doubt, or `step: 41.2 ms` would be one.
_HOLDS = rf"['\"]?[ :=#\[(]+\"?{_COUNT}(?:\.\d)?{_OF}{_ENDS}"

STEPS = {
    # `Training epoch 0, iteration 17/99 | lr: 2.7e-06 | global_step: 17 | reduced_train_loss: 11`
    rf"[ ,|]global_step(?:: |=){_COUNT}(?:\.\d*)?(?: \||, consumed| epoch)": "NeMo",
    # `iteration 50/ 50 | consumed samples: 6400 | elapsed time per iteration (ms): 14947`
    rf"iteration +{_COUNT}/ *(?P<total>\d{{1,12}}) \| (?:consumed|elapsed)": "Megatron-LM",
    # `epoch=0/micro_step=10/global_step=10, RunningAvgSamplesPerSec=265.3`
    rf"/global_step={_COUNT}, ": "DeepSpeed",
    # `[Rank 0] step=10, skipped=10, lr=[5e-05]`
    rf"\] step={_COUNT}, skipped=": "DeepSpeed's optimiser",
    # `"global_step": 120`, or fairseq's `num_updates=120`, whatever else the line counts
    rf"(?i)(?:global[ _/](?:step|iter|iteration)|num_updates){_HOLDS}": "step",
    rf"(?i)['\"](?:train[_/])?step['\"]{_HOLDS}": "step",
    # torchtitan's `step: 10  loss: 6.42`, and anyone's `Iteration 120/500`
    rf"(?i)(?:^|[^\w/-]|train(?:ing)?[_/])(?:step|iter|iteration){_SAYS}": "step",
    # `100/20000 train_loss: 3.64`, `Epoch: [3][100/5004]`, `Train: 3 [ 100/5004 (2%)]`
    rf"(?:^|[\]:] |(?:[\])\d]|Training) {{0,2}}\[) *{_COUNT} ?/ *(?P<total>\d{{1,12}})"
    r"(?:\]| \( *\d+%\)\]| +\w*loss)": "count",
    # tqdm, as in the Hugging Face Trainer and Lightning: ` 45%|████▌     | 450/1000 [07:30<09:10`
    rf"%\|[^|]*\| *{_COUNT}/(?P<total>\d{{1,12}}) \[\d": "bar",
    # `Epoch 3, Batch 100/500, Loss: 0.3`. Beside another count, it is the batch's size.
    rf"(?i)\bbatch(?:_idx)?{_SAYS}": "count",
    # No step, but the end of an evaluation: `Epoch 3: train_loss 0.3, val_loss 0.4`
    r"(?i)\b(?:val|valid|validation|eval)[ _/]loss[:= ]+\d": "result",
}
"""Each with its style. A line is read by the first that fits it, and a log by the first style that
gives it a clock."""
GENERIC = ("step", "count", "bar")
"""Their numbers may be anything's, and may start afresh in each epoch."""

LOSS = r"(?i)loss"
TRAINING = r"(?i)train(?:ing)?[ _/]?loss|loss[ _/]train|train_step_timing"
VALIDATING = (
    r"(?i)(?:^|[^a-z])(?:val|valid|eval|(?:valid|evalu)at(?:e|ing|ion)|test(?:ing)?)"
    r"(?:[ _/:\])]|$)|(?:^|[ \[(])dev[ :\])_]"
)
IN_PASSING = (
    r"(?i)\b(?:at|on|from|for|to|after|until|every|per|warm-?up) (?:global.)?(?:step|iter)"
    r"|(?:^|[^\w/])(?:resum|restor|checkpoint)[a-z]*\.*(?:$|[^\w/.])"
)
EVALUATING_BAR = r"(?i)(?:valid|eval|test|sanity|predict)[^|\]]*%\|"
OTHER_BAR = (
    r"(?i)(?:load|map|fetch|shard|valid|eval|test|sanity|generat|tokeniz|filter|writ|predict"
    r"|captur|process|resolv|chunk|pack|convert|extract)[^|\]]*%\||examples/s"
)
EPOCH = r"(?i)(?:epoch(?:\(train\))?|\bep|\btrain:)['\" :=#\[]*(?P<amount>\d{1,6})"
_AMOUNT = r"(?P<amount>\d{1,9}(?:\.\d{1,9})?)"
STEP_TIMES = [
    rf"elapsed time per iteration \((?P<unit>m?s)\): {_AMOUNT}",  # Megatron-LM
    rf"train_step_timing in (?P<unit>s)[:=] ?{_AMOUNT}",  # NeMo
    rf"(?i)\b(?:(?:step|iter|batch)[ _]time|dt)[:= ]+{_AMOUNT} ?(?P<unit>m?s)\b",
    rf"(?i)(?:(?:[^\w ] ?|\d )time[:= ]+|\| ){_AMOUNT} ?(?P<unit>ms)\b",  # nanoGPT, llm.c
    rf"(?i)\btime:? +{_AMOUNT}\s+(?:\([ \d.]*\)\s+)?data\b",  # torchvision, DeiT
    rf"step: \d+, seconds: {_AMOUNT}",  # MaxText
]
_SO_FAR = r"(?i)\b(?:(?:train|total|wall)[ _]time|elapsed(?:[ _]time)?)[:= ]+"
_CLOCK = r"(?:(?P<h>\d{1,4}):)?(?P<m>\d\d):(?P<amount>\d\d)"
ELAPSED = [
    rf"\d \[{_CLOCK}<",
    rf"{_SO_FAR}{_CLOCK}",
    rf"{_SO_FAR}{_AMOUNT} ?(?P<unit>ms|s|m|h)",
    rf"(?i)\btime[:= ]+{_AMOUNT} ?(?P<unit>m?s)",  # If it keeps rising.
]

_SECONDS = r"(?P<seconds>\d{1,9}(?:\.\d{1,9})?)"
_WHICH = r"(?:the |a )?(?:full |final |best |latest |current )?"
_SAVED = rf"{_WHICH}(?:(?:model )?(?:checkpoints?|ckpt)\b|state to |models?(?: to| and| \.\.\.|$))"
PHASES = {
    r"(?i:(?:not|skip|skipping|error|failed|before|when|while) saving)": None,
    # torchtitan; torchtune; NeMo
    rf"Finished saving the checkpoint[ a-z()]*in {_SECONDS} s": (CHECKPOINT_WRITE, "end"),
    rf"(?i:saving checkpoint took {_SECONDS} ?s)": (CHECKPOINT_WRITE, "end"),
    rf"Global Checkpoint Save .* Save duration: {_SECONDS}s": (CHECKPOINT_WRITE, "end"),
    # Megatron-LM, NeMo and Accelerate; DeepSpeed
    rf"(?i:saved {_SAVED}|(?:checkpoint|model) saved)": (CHECKPOINT_WRITE, "end"),
    r"Checkpoint \S+ is ready now": (CHECKPOINT_WRITE, "end"),
    # Megatron-LM, torchtitan, the Hugging Face Trainer and Accelerate; DeepSpeed; NeMo
    rf"(?i:(?:saving|writing) {_SAVED})": (CHECKPOINT_WRITE, "begin"),
    r"Checkpoint \S+ is about to be saved": (CHECKPOINT_WRITE, "begin"),
    r"Checkpoint save for step \d+ started": (CHECKPOINT_WRITE, "begin"),
    # The Hugging Face Trainer; Megatron-LM
    rf"'eval_runtime': '?{_SECONDS}": (EVALUATION, "end"),
    r"validation (?:loss|results) at ": (EVALUATION, "end"),
    r"(?i:(?:evaluation|validation) (?:finished|completed?|done))": (EVALUATION, "end"),
    # The Hugging Face Trainer and DeepSpeed; Megatron-LM and LitGPT; NeMo and Lightning
    r"(?i:\*\*\* evaluat|(?:running|starting|start) (?:evalu|valid)ation\b)": (EVALUATION, "begin"),
    r"Evaluating on \d+ samples|(?:Evalu|Valid)ating ?\.\.\.": (EVALUATION, "begin"),
    r"Validation: iteration|Validation DataLoader \d": (EVALUATION, "begin"),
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
    r"|(?:Error: (?:CUDA|HIP)|(?:CUDA|HIP) error:) out of memory(?::|$)"
    r"|Error: RESOURCE_EXHAUSTED: Out of memory",  # JAX
    "ecc": r"CUDA (?:error|failure):? '?uncorrectable ECC error",
    "link": r"CUDA (?:error|failure):? '?uncorrectable NVLink error",
    "cuda": r"CUDA error: (?P<what>an illegal memory access|an illegal instruction"
    r"|device-side assert|unspecified launch failure|misaligned address)",
    "traceback": r"Traceback \(most recent call last\)[^\w\\]*$",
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
"""The first that fits a line reads it."""
