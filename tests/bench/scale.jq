# The table of the jobs at each size.
include "figures";
include "fleet";
include "holds";

# `limit` is the highest figure at 10%, where there is one. `cost` is how a figure may grow.
def rows:
  def job($case; $title; figures): figures | {$case, $title, name: .[0], field: .[1], cost: .[2], limit: .[3]};
  def long_log:
    ["Memory, MiB", "mib", "flat"],
    ["Start after a stop, ms", "start_ms", "flat"],
    ["Start after kill -9, ms", "recover_ms", "flat"],
    ["`tail`, ms", "tail_ms", "flat"];
  def beside($what):
    ["\($what), ms", "job_ms", "linear"],
    ["A writer's p99 before, µs", "before_p99_us"],
    ["A writer's p99 meanwhile, µs", "during_p99_us", "flat"],
    ["Its longest write meanwhile, ms", "during_max_ms"];
  job("partitions"; "10,000 partitions";
    ["Creating them, ms", "create_ms", "linear", 10000],
    ["Memory, MiB", "mib", "linear", 64],
    ["Idle CPU, %", "idle_cpu", "linear", 2],
    ["A writer's stall after kill -9, ms", "stall_max_ms", "linear", 500],
    ["Until all have new leaders, ms", "leaders_ms", "linear", 500],
    ["Until the node is back in every ISR, ms", "rejoin_ms", "linear"]),
  job("bytes"; "10 GiB in a partition";
    ["Writing, MB/s", "fill_mb_s", "flat"],
    ["First read, MB/s", "fill_read_mb_s", "flat"],
    long_log),
  job("appends"; "10 million appends"; ["Writing and checking, ms", "fill_ms", "linear"], long_log),
  job("files"; "100,000 files";
    ["Creating them, ms", "create_ms", "linear"],
    ["Memory, MiB", "mib", "linear"],
    ["Listing them, ms", "list_ms", "linear"],
    ["Reading them, ms", "read_ms", "linear"],
    ["Start after a stop, ms", "start_ms", "linear"],
    ["Start after kill -9, ms", "recover_ms", "linear"]),
  job("nodes"; "16 nodes";
    ["Nodes", "nodes"],
    ["Starting them, ms", "start_ms", "linear"],
    ["Memory, MiB", "mib", "linear"],
    ["Idle CPU, %", "idle_cpu", "linear"],
    ["One writer on the last node, lines/s", "line_lines_s", "flat"],
    ["A writer's stall after kill -9, ms", "stall_max_ms", "flat"]),
  job("delay"; "512 MiB with 1 ms of delay";
    ["A write per line, acks=all, lines/s", "waits_lines_s"],
    ["A write per line, acks=close, lines/s", "close_lines_s", "flat"],
    ["Bulk, acks=close, MB/s", "bulk_mb_s", "flat"],
    ["Catching up, MB/s", "catch_up_mb_s", "flat"]),
  job("mirror"; "Copying 1 GiB";
    ["Bulk, acks=close, MB/s", "fill_mb_s", "flat"],
    (("mirror", "backup", "restore") as $command
     | ["`\($command)`, MB/s", "\($command)_mb_s", "flat"], ["Its memory, MiB", "\($command)_mib", "flat"])),
  job("catch-up"; "Catching up on 2 GiB"; beside("From start to in sync")),
  job("scrub"; "A scrub of 2 GiB";
    ["What a node reads, MB/s", "scrub_mb_s", "flat"],
    ["A writer's p99 before, µs", "before_p99_us"],
    ["A writer's p99 meanwhile, µs", "during_p99_us", "flat"]),
  job("growth"; "10,000 partitions gain two replicas"; beside("Until all are in sync")),
  job("cold-read"; "A cold file of 2 GiB"; beside("`cat`"));

def jobs_table:
  . as $records
  | select(any(.case | IN(rows.case)))
  | (map(.percent | values) | unique) as $percents
  | (["Job at 100%", "Figure", ($percents[] | "\(.)%"), "Growth", "Expected", "Limit at 10%"] | table_row),
    "|---|---|\($percents | map("--:|") | add)--:|---|---|",
    (foreach (rows | .case as $case | select($records | any(.case == $case))) as $row ({};
      {title: $row.title, is_first: (.title != $row.title)};
      def at($percent): $records | figure(.case == $row.case and .percent == $percent; $row.field);
      ($percents | map(at(.))) as $values
      | [if .is_first then .title else "" end,
         $row.name,
         ($percents[] as $percent | at($percent)
           // if $records | any(.case == $row.case and .percent == $percent) then "failed" else null end | shown),
         ($values | if length > 1 and all(type == "number" and . > 0) then "\(.[-1] / .[0] | shown)x" else "" end),
         $row.cost // "",
         if $row.limit then "\($row.limit | shown): \(at(10) | if . then . <= $row.limit else null end | verdict)" else "" end]
      | table_row)),
    "";

def tables: holds_table, jobs_table, fleet_table, hardware;
