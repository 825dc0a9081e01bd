"""Lists the benchmarks of complete functions and commands. Each yields results with targets."""

from benches.benchmark import Benchmark
from benches.end_to_end import (
    child_tables,
    events,
    extract,
    fan_out,
    flatten,
    high_latency_bucket,
    history,
    loads,
    memory,
    secure_transfer,
    sweep,
)

BENCHMARKS = [
    Benchmark("extract", "functions", extract.measure_partner_zip),
    Benchmark("cold-start", "functions", events.measure_cold_start),
    Benchmark("warm-events", "functions", events.measure_warm_events),
    Benchmark("load", "functions", loads.measure_append),
    Benchmark("function-memory", "functions", memory.measure_single_load),
    Benchmark("many-loads", "functions", memory.measure_concurrent_loads),
    Benchmark("slow-bucket", "functions", high_latency_bucket.measure_default_size),
    Benchmark("function-shapes", "wide", memory.measure_other_inputs),
    Benchmark("extract-shapes", "wide", extract.measure_other_inputs),
    Benchmark("merge", "wide", loads.measure_merge),
    Benchmark("flatten", "wide", flatten.measure_flatten),
    Benchmark("scd2", "wide", history.measure_history),
    Benchmark("table-growth", "wide", history.measure_table_growth),
    Benchmark("child-tables", "wide", child_tables.measure_child_tables),
    Benchmark("sweep", "wide", sweep.measure_sweep),
    Benchmark("fan-out", "wide", fan_out.measure_fan_out),
    Benchmark("tenfold", "large", memory.measure_tenfold_size),
    Benchmark("slow-bucket-tenfold", "large", high_latency_bucket.measure_tenfold_size),
    Benchmark("decrypt", "large", secure_transfer.measure_decryption),
    Benchmark("sftp", "large", secure_transfer.measure_sftp_download),
    Benchmark("huge-member", "large", memory.measure_huge_member),
]
