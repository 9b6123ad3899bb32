"""The made-up run, written again in the layouts of tools that have no file under data/."""

import gzip
import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from utilcard_widget import TelemetryError, analyze, read


@pytest.fixture
def polls(dialects):
    """Each poll's time, and its rows of GPU, utilisation, MiB and watts."""
    table = pd.read_csv(dialects / "amd-smi-monitor.csv").query("gpu != 'gpu'").astype(int)
    return [
        (
            datetime.fromtimestamp(at, UTC),
            rows[["gpu", "gfx", "vram_used", "power_usage"]].values.tolist(),
        )
        for at, rows in table.groupby("timestamp")
    ]


def boxed_old(at, rows):
    yield f"{at:%a %b %e %H:%M:%S %Y}       "
    yield "| NVIDIA-SMI 390.25                 Driver Version: 390.25                    |"
    yield "| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |"
    yield "| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |"
    for gpu, util, mib, watts in rows:
        yield f"|   {gpu}  Tesla V100-SXM2...  Off  | 0000:0{gpu}:00.0     Off |     N/A |"
        yield f"| 53%   75C    P2   {watts}W / 250W |  {mib}MiB / 81559MiB | {util:3}%  Default |"
        yield "+-------------------------------+----------------------+----------------------+"
    yield "|    0     12345      C   python                                     70000MiB |"


def boxed_new(at, rows):
    yield f"{at:%a %b %e %H:%M:%S %Y}"
    yield "| NVIDIA-SMI 570.86.15      Driver Version: 570.86.15      CUDA Version: 12.8     |"
    for gpu, util, mib, watts in rows:
        yield f"|   {gpu}  NVIDIA H100 80GB HBM3     On  |   00000000:1{gpu}:00.0 Off |       0 |"
        yield f"|ERR!   61C  P0  {watts}W /  700W |   {mib}MiB /  81559MiB | {util:3}%  Default |"
        yield "|                                   |                        |      Disabled |"
    yield "|  0    1   0   0  |     70000MiB / 80192MiB    | 42      0 |  3   0    2    0    0 |"
    yield "|    0   N/A  N/A     4242      C   python                           70000MiB |"


def rocm_listing(at, rows):
    yield f"===== sample {at.isoformat()} ====="
    yield "============ ROCm System Management Interface ============"
    for gpu, util, mib, _ in rows:
        yield f"GPU[{gpu}]\t\t: GPU use (%): {util}"
        yield f"GPU[{gpu}]\t\t: GFX Activity: 3862538534"
        yield f"GPU[{gpu}]\t\t: VRAM Total Used Memory (B): {mib << 20}"


def rocm_csv(at, rows):
    yield f"{at:%F %T}"
    yield "device,GPU use (%),GPU memory use (%),VRAM Total Used Memory (B),Node ID,GUID"
    yield from (f"card{gpu},{util},99,{mib << 20},{gpu + 2},7" for gpu, util, mib, _ in rows)


def rocm_json(at, rows):
    yield f"{at.timestamp():.0f}"
    yield json.dumps(
        {
            f"card{gpu}": {"GPU use (%)": str(util), "VRAM Total Used Memory (B)": str(mib << 20)}
            for gpu, util, mib, _ in rows
        }
    )


def amd_monitor(at, rows):
    yield " TIMESTAMP  GPU  POWER   GPU_T   GFX_CLK   GFX%   MEM%   ENC%      VRAM_USAGE"
    for gpu, util, mib, watts in rows:
        usage = f"{mib / 1024:.2f}/ 96.0 GB"
        yield f"{at.timestamp():.0f}  {gpu}  {watts} W 69 °C 1278 MHz {util} % 1 % N/A {usage}"


def amd_metric(at, rows):
    for gpu, util, mib, _ in rows:
        yield f"GPU: {gpu}\n    TIMESTAMP: {at.timestamp():.0f}\n    USAGE:"
        yield f"        GFX_ACTIVITY: {util} %\n        UMC_ACTIVITY: 99 %"
        yield f"    MEM_USAGE:\n        USED_VRAM: {mib} MB\n        USED_GTT: 70000 MB"


def amd_json(at, rows):
    gpus = [
        {
            "gpu": gpu,
            "timestamp": at.timestamp(),
            "usage": {"gfx_activity": {"value": util, "unit": "%"}, "vcn_activity": [0, 0]},
            "mem_usage": {"used_vram": {"value": mib, "unit": "MB"}},
        }
        for gpu, util, mib, _ in rows
    ]
    yield json.dumps({"gpu_data": gpus}, indent=4)


def scrapes(at, rows):
    yield f"# {at:%FT%TZ}"
    yield "# TYPE DCGM_FI_DEV_GPU_UTIL gauge"
    for gpu, util, mib, _ in rows:
        labels = f'{{gpu="{gpu}",modelName="NVIDIA H100",hostname="a"}}'
        yield f"DCGM_FI_DEV_GPU_UTIL{labels} {util}"
        yield f"DCGM_FI_DEV_FB_USED{labels} {mib}"
        yield f"DCGM_FI_DEV_MEM_COPY_UTIL{labels} 99"


def dmon_in_csv(at, rows):
    yield "#Date, Time, gpu, pwr, sm, mem, fb"
    yield "#YYYYMMDD, HH:MM:SS, Idx, W, %, %, MB"
    yield from (f" {at:%Y%m%d, %T}, {gpu}, {w}, {util}, -, {mib}" for gpu, util, mib, w in rows)


def old_dcgmi_with_prefix(at, rows):
    yield f"{at.timestamp():.3f} # Entity  GPUTL  FBUSD"
    yield f"{at.timestamp():.3f}       Id"
    yield from (f"{at.timestamp():.3f}    GPU {gpu}  {util}  {mib}" for gpu, util, mib, _ in rows)


def query_with_prefix(at, rows):
    yield f"{at:%F %T}, index, utilization.gpu [%], memory.used [MiB]"
    yield from (f"{at:%F %T}, {gpu}, {util} %, {mib} MiB" for gpu, util, mib, _ in rows)


def query_through_ts(at, rows):
    yield f"{at:%b %d %T} utilization.gpu [%], memory.used [MiB], index"
    yield from (f"{at:%b %d %T} {util} %, {mib} MiB, {gpu}" for gpu, util, mib, _ in rows)


def json_lines(at, rows):
    gpus = [{"index": gpu, "gpuUtil": util, "mem_used_mb": mib} for gpu, util, mib, _ in rows]
    yield json.dumps({"ts_ms": at.timestamp() * 1e3, "gpus": gpus})


def wide(at, rows):
    yield "ts,cpu_pct,mem_used_mb," + ",".join(f"gpu{n}_util,gpu{n}_used_mib" for n in range(4))
    yield f"{at:%T},5,900000," + ",".join(f"{util},{mib}" for _, util, mib, _ in rows)


def long_with_a_stamp_per_metric(at, rows):
    yield "timestamp,gpu_id,metric,unit,value"
    for gpu, util, mib, _ in rows:
        yield f"{at.timestamp()},{gpu},utilization,%,{util}"
        yield f"{at.timestamp() + 0.013},{gpu},memory_used,GiB,{mib / 1024}"


def date_and_time_apart(at, rows):
    yield "Date,Time,GPU,Utilization,Memory.Used [Mi B],Memory Total (MB)"
    yield from (f"{at:%d-%m-%Y,%T},{gpu},{util},{mib},81559" for gpu, util, mib, _ in rows)


def boxed_with_rank_labels(at, rows):
    yield from (f"0: {line}" for line in boxed_new(at, rows))


def amd_boxed(at, rows):
    yield f"{at:%F %T}"
    yield "| GPU  HIP-ID  OAM-ID  Partition-Mode | GFX-Uti    Fan               Mem-Usage |"
    for gpu, util, mib, watts in rows:
        yield f"| 0000:1{gpu}:00.0    AMD Instinct MI325X | 99 %     61 °C   0   {watts}/1000 W |"
        yield f"|   {gpu}       {gpu}       5    SPX/NPS1 | {util} %    N/A    {mib}/262128 MB |"


def gpustat(at, rows):
    yield f"node-a          {at:%a %b %e %T %Y}  570.86"
    for gpu, util, mib, watts in rows:
        yield f"[{gpu}] H100 | 61°C,  99 %, {util:3} %,  {watts} / 700 W | {mib} / 81559 MB |"


def smi_in_full(at, rows):
    yield f"==============NVSMI LOG==============\nTimestamp      : {at:%a %b %e %T %Y}"
    for gpu, util, mib, _ in rows:
        yield f"GPU 00000000:1{gpu}:00.0\n    FB Memory Usage\n        Used    : {mib} MiB"
        yield "    BAR1 Memory Usage\n        Used    : 70000 MiB"
        yield f"    Utilization\n        Gpu     : {util} %\n        Memory  : 99 %"


def printed(at, rows):
    for gpu, util, mib, _ in rows:
        yield f"{at:%F %T},120 - INFO - GPU {gpu}: Util: {util}%, Mem: {mib}/81559 MiB, time: 0.4"


def keys_and_values(at, rows):
    for gpu, util, mib, _ in rows:
        yield f"ts={at.timestamp():.0f} host=a gpu={gpu} util={util} mem_used_mb={mib}"


def stamped_once_a_poll(at, rows):
    yield "timestamp,index,gpu_util,mem_used_mb"
    yield f"{at:%F %T}," + "\n".join(f"{gpu}, {util}, {mib}" for gpu, util, mib, _ in rows)


def a_poll_to_a_line(at, rows):
    yield "timestamp" + ",index,utilization.gpu,memory.used" * 4
    yield f"{at:%F %T}," + ",".join(f"{gpu},{util},{mib}" for gpu, util, mib, _ in rows)


def dated_with_a_last_comma(at, rows):
    yield "Date , GPU , Memory Used [MB] , GPU Load [%] , Memory Controller Load [%] ,"
    yield from (f"{at:%F %T} , {gpu} , {mib} , {util} , 99 ," for gpu, util, mib, _ in rows)


def model_as_device(at, rows):
    yield "timestamp,device,index,gpu_util,mem_used_mb"
    yield from (f"{at:%F %T},NVIDIA H100,{gpu},{util},{mib}" for gpu, util, mib, _ in rows)
    yield f"{at:%F %T},"


def nvitop(at, rows):
    names = ("gpu_utilization (%)/mean", "gpu_utilization (%)/max", "memory_used (MiB)/mean")
    yield "a/timestamp," + ",".join(f"a/cuda:{n} (gpu:{n})/{k}" for n in range(4) for k in names)
    yield f"{at.timestamp()}," + ",".join(f"{util},100,{mib}" for _, util, mib, _ in rows)


def json_beside_the_host(at, rows):
    gpus = [{"index": gpu, "util": util, "mem_used_mb": mib} for gpu, util, mib, _ in rows]
    yield json.dumps({"ts": at.timestamp(), "cpu_pct": 5, "memory_used_gb": 900, "gpus": gpus})


def json_lists(at, rows):
    _, utils, mibs, _ = zip(*rows, strict=True)
    yield json.dumps({"ts": at.timestamp(), "gpu_util": utils, "gpu_mem_used_mb": mibs})


@pytest.mark.parametrize(
    "layout",
    [
        *(boxed_old, boxed_new, boxed_with_rank_labels, smi_in_full, gpustat, nvitop, scrapes),
        *(rocm_listing, rocm_csv, rocm_json, amd_monitor, amd_metric, amd_json, amd_boxed),
        *(dmon_in_csv, old_dcgmi_with_prefix, query_with_prefix, query_through_ts),
        *(json_lines, json_beside_the_host, json_lists, printed, keys_and_values),
        *(wide, a_poll_to_a_line, long_with_a_stamp_per_metric, stamped_once_a_poll),
        *(date_and_time_apart, dated_with_a_last_comma, model_as_device),
    ],
)
def test_each_layout_is_known_by_its_content(layout, polls, save, agrees):
    path = save("".join(f"{line}\n" for poll in polls for line in layout(*poll)), "log")
    agrees(path)
    assert read(path).notes == ()


def test_rocm_smis_table_shows_no_memory_because_it_gives_only_a_percentage(polls, save, agrees):
    lines = []
    for at, rows in polls:
        lines += [f"{at:%a %b %e %T UTC %Y}", "=========== Concise Info ==========="]
        lines += ["Device  Node  IDs   Temp  Power  Partitions  SCLK  PwrCap  VRAM%  GPU%  "]
        lines += ["              (DID,     GUID)  (Junction)  (Socket)  (Mem, Compute, ID)"]
        lines += [
            f"{gpu} {gpu + 2} 0x74a1,  28851 55.0°C {w}.0W NPS1, SPX, 0 1863Mhz 750.0W 84% {util}%"
            for gpu, util, _, w in rows
        ]
    figures = agrees(save("\n".join(lines)), peak_memory_gb=None)
    assert figures["devices"][0]["group"] is None


def test_rocm_6s_table_is_read_though_its_model_column_holds_spaces(save):
    text = (
        "Device  [Model : Revision]    Temp    Power   Partitions      PwrCap  VRAM%  GPU%\n"
        "        Name (20 chars)       (Edge)  (Avg)   (Mem, Compute)\n"
        "0       [0x1234 : 0x00]       55.0°C  600.0W  NPS1, SPX       750.0W   84%   86%\n"
        "        AMD Instinct MI300X\n"
        "1       [AMD Radeon RX Vega   55.0°C  150.0W  N/A, N/A        200.0W   84%   40%\n"
    )
    assert read(save(text)).samples[["gpu_util", "power_w"]].values.tolist() == [
        [86, 600],
        [40, 150],
    ]


def test_dmons_gpm_columns_are_percentages_of_their_own(save):
    text = "# gpu  sm  smutil  smocc\n# Idx   %   GPM:%  GPM:%\n    0  99      61      1\n"
    samples = read(save(text)).samples
    assert samples[["gpu_util", "sm_active", "sm_occupancy"]].values.tolist() == [[99, 61, 1]]


def test_a_list_of_processes_between_polls_is_set_aside(polls, save, agrees):
    lines = []
    for at, rows in polls:
        lines += ["timestamp, utilization.gpu [%], memory.used [MiB]"]
        lines += [f"{at:%Y/%m/%d %T}.00{gpu}, {util} %, {mib} MiB" for gpu, util, mib, _ in rows]
        lines += ["timestamp, pid, used_gpu_memory [MiB]", f"{at:%Y/%m/%d %T}.009, 42, 70000 MiB"]
    assert "Skipped 20 lines" in agrees(save("\n".join(lines) + "\n"))["notes"][0]


def test_mlflows_file_store_is_one_run(polls, save, agrees, tmp_path):
    for gpu in range(4):
        for key, at_index, scale in (
            ("utilization_percentage", 1, 1),
            ("memory_usage_megabytes", 2, 1.048576),
        ):
            lines = (
                f"{at.timestamp() * 1e3:.0f} {rows[gpu][at_index] * scale} 0\n"
                for at, rows in polls
            )
            save("".join(lines), f"run/metrics/system/gpu_{gpu}_{key}")
    save("1772442000000 2.5 0\n", "run/metrics/loss")
    agrees(tmp_path / "run")


def test_our_own_table_reads_from_every_container(dialects, tmp_path, agrees):
    table = read(dialects / "nvidia-smi-units.csv").samples[
        ["time", "device", "gpu_util", "memory_gb"]
    ]
    table.to_csv(tmp_path / "csv", index=False)
    table.to_csv(tmp_path / "tsv", sep="\t")
    table.to_parquet(tmp_path / "parquet")
    table.to_json(tmp_path / "lines", orient="records", lines=True, date_format="iso")
    table.to_json(tmp_path / "records", orient="records", date_format="iso", indent=2)
    table.to_json(tmp_path / "columns", date_format="iso")
    (tmp_path / "gzip").write_bytes(gzip.compress((tmp_path / "lines").read_bytes()))
    for path in tmp_path.iterdir():
        agrees(path)
    agrees(pa.table(table))
    agrees(pl.from_pandas(table))
    agrees(pl.from_pandas(table).lazy())
    agrees(table.convert_dtypes(dtype_backend="pyarrow"))
    agrees(table.convert_dtypes())
    agrees(table.set_index(["time", "device"]))


def test_mig_instances_stay_distinct(save):
    scrape = "".join(
        f'DCGM_FI_PROF_SM_ACTIVE{{gpu="0",UUID="GPU-1",GPU_I_ID="{n}",Hostname="a"}} 0.{n}\n'
        for n in (3, 5)
    )
    for text in (scrape, "#Entity  SMACT\nID\nGPU-I 3  0.300\nGPU-I 5  0.500\n"):
        assert analyze(save(text)).devices["mean_occupancy_pct"].tolist() == pytest.approx([30, 50])


def test_a_gpu_in_mig_mode_is_unmeasured_not_idle(save):
    rows = "".join(f"2026/03/02 09:00:0{n}, 0, [N/A], 500 MiB\n" for n in range(3))
    report = analyze(save("timestamp, index, utilization.gpu [%], memory.used [MiB]\n" + rows))
    assert report.empty
    assert "MIG" in " ".join(report.notes)


def test_grafana_legends_without_a_metric_are_not_guessed_at(save):
    text = '"Time","GPU 0","GPU 0"\n1772442000000,61,63\n1772442005000,62,64'
    with pytest.raises(TelemetryError, match=r"columns={'gpu_util': 'value'}"):
        read(save(text))
    assert len(analyze(save(text), columns={"gpu_util": "value"}).devices) == 2
    assert analyze(save(text, "GPU Utilization-data-2026-03-02.csv")).mean_occupancy_pct == 62.5
    with pytest.raises(TelemetryError, match="No utilisation"):
        read(save(text, "GPU Temperature-data-2026-03-02.csv"))


def test_a_saved_prometheus_error_is_passed_on(save):
    with pytest.raises(TelemetryError, match="exceeded maximum resolution"):
        read(
            save('{"status":"error","errorType":"bad_data","error":"exceeded maximum resolution"}')
        )


def test_a_printed_line_may_hold_every_gpu(polls, save, agrees):
    def line(at, rows):
        said = (f"GPU{gpu}: util={util}% mem={mib}MiB" for gpu, util, mib, _ in rows)
        return f"[{at:%F %T}] {' | '.join(said)}\n"

    agrees(save("".join(line(*poll) for poll in polls)))


@pytest.mark.parametrize(
    ("label", "by", "names"),
    [("{}: ", "device", ["rank 0", "rank 1"]), ("n{}: ", "group", ["n0", "n1"])],
)
def test_boxes_from_srun_or_pdsh_keep_their_writers_apart(polls, save, label, by, names):
    lines = (
        label.format(writer) + line + "\n"
        for at, _ in polls
        for pair in zip(*(boxed_new(at, [(0, util, 999, 300)]) for util in (90, 40)), strict=True)
        for writer, line in enumerate(pair)
    )
    devices = analyze(save("".join(lines))).devices.set_index(by)
    assert devices["mean_occupancy_pct"].to_dict() == dict(zip(names, [90, 40], strict=True))
