# The comparison with the peers: its rows, their targets, and the table.
include "figures";

def peer_name: {nats: "NATS", kafka: "Kafka", gluster: "GlusterFS", null: "a do-nothing daemon"}[.];

# `times` is how many times better than each peer isrfs should be, and `limit` its highest figure.
# `versus` is the peers' case, where it differs.
def rows:
  setup as $setup | [
    {name: "One writer, on the leader's mount", unit: "lines/s", case: "line", field: "lines_s",
     times: {nats: 3, kafka: 3}},
    {name: "One writer, on a follower's mount", unit: "lines/s", case: "follower", versus: "line",
     field: "lines_s", times: {nats: 2, kafka: 2}},
    {name: "Open, append, close", unit: "lines/s", case: "echo", field: "lines_s",
     times: {gluster: 15}},
    {name: "Six writers on three mounts", unit: "lines/s", case: "six", field: "lines_s",
     times: {nats: 2, kafka: 2}},
    {name: "A write per line, acks=close", unit: "lines/s", case: "close", field: "lines_s",
     times: {null: 0.5}},
    {name: "Bulk, acks=close", unit: "MB/s", case: "bulk", field: "mb_s",
     times: {nats: 3, kafka: 1.5, gluster: 3}},
    {name: "Bulk, acks=all", unit: "MB/s", case: "bulk-waits", versus: "bulk", field: "mb_s",
     times: {nats: 3, kafka: 1.5, gluster: 3}},
    {name: "A sync after each line", unit: "lines/s", case: "sync", field: "lines_s",
     times: {gluster: 2}},
    {name: "Write to readable elsewhere, p50", unit: "µs", case: "visible", field: "p50_us",
     lower: true, times: {nats: 2.5, kafka: 2.5}},
    {name: "The last of 100 followers against one, p50", unit: "times", case: "followers",
     field: "ratio", limit: 10},
    {name: "First read of \($setup.BULK_MIB) MiB", unit: "MB/s", case: "bulk", field: "read_mb_s",
     times: {gluster: 5}},
    {name: "First read of \($setup.SMALL_MIB) MiB of 100-byte appends", unit: "MB/s", case: "small", versus: "bulk",
     field: "read_mb_s", times: {gluster: 5}},
    {name: "Longest stall, SIGTERM", unit: "ms", case: "stall-term", field: "max_ms", limit: 100},
    {name: "Longest stall, kill -9", unit: "ms", case: "stall-kill", field: "max_ms", limit: 500},
    {name: "Longest stall, frozen", unit: "ms", case: "stall-stop", field: "max_ms",
     limit: ($setup.NODE_TIMEOUT_MS + 600)},
    {name: "Resident memory, fresh", unit: "MiB", case: "memory-fresh", field: "mib", lower: true,
     times: {nats: 1, kafka: 10}},
    {name: "Resident memory, after the runs", unit: "MiB", case: "memory-used", field: "mib",
     lower: true, times: {nats: 1, kafka: 10}}
  ];

def ratio($row; $theirs):
  if [$row.ours, $theirs] | all(type == "number") | not then null
  elif $row.lower then $theirs / $row.ours
  else $row.ours / $theirs
  end;

# Each row that isrfs ran, with its medians and ratios.
def results:
  . as $records | rows[] | . as $row
  | .ours = ($records | figure(.system == "isrfs" and .case == $row.case; $row.field))
  | .theirs = (["nats", "kafka", "gluster", "null"] | map(. as $peer | {
      ($peer): ($records | figure(.system == $peer and .case == ($row.versus // $row.case); $row.field))
    }) | add)
  | select(.ours or (.versus | not) and any(.theirs[]; .))
  | . as $row
  | .ratios = (.times // {} | to_entries
      | map({peer: .key, target: .value, ratio: ratio($row; $row.theirs[.key])}));

def comparison:
  . as $row
  | if .limit then "at most \(.limit | shown)"
    else .ratios | map(
      "\(.ratio // "?" | shown)x \(.peer | peer_name)"
      + (if .peer == "null" and .ratio then " at \($row.theirs.null | shown)" else "" end)
      + " (\(.target)x)") | join(", ")
    end;

def outcome:
  if .ours == "failed" then "**failed**"
  elif .limit then [if .ours then .ours <= .limit else null end] | verdict
  else .ratios | map(if .ratio then .ratio >= .target else null end) | verdict
  end;

def table:
  (["Workload", "isrfs", "NATS", "Kafka", "GlusterFS", "Times better (target)", "Result"] | table_row),
  "|---|--:|--:|--:|--:|---|---|",
  (results | ["\(.name), \(.unit)", (.ours, .theirs["nats", "kafka", "gluster"] | shown), comparison, outcome]
    | table_row),
  "",
  hardware;
