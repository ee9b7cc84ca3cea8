# The README's table: the medians of a few workloads, with a column for each side.
include "figures";
include "comparisons";

def sides: synced("isrfs", "valkey", "nats", "kafka"), unsynced("isrfs", "valkey", "nats", "kafka", "gluster");
def heading: if . == synced("isrfs") then "**isrfs, default**" else side_name end;

def summary:
  . as $records | workloads as $workloads
  | (["", (sides | heading)] | table_row),
    "|---|\([sides | "--:|"] | add)",
    (["Waits for a disk", (sides | if .flush == "synced" then "yes" else "no" end)] | table_row),
    ($workloads["line", "six", "echo", "bulk", "visible", "stall-kill", "memory-fresh"] as $workload
      | [sides as $side | $records | measured($workload; $side) | if .failed then "failed" else .median | shown end]
      | select(any(. != ""))
      | ["\($workload.name), \($workload.unit)"] + . | table_row);
