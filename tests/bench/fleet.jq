# The table of the jobs with clients, at each size.
include "figures";

# The input is the records of one size.
def fleet_rows:
  . as $records
  | def of($case; $field): $records | figure(.case == $case; $field) // "failed";
    def row($case; $name; value; $bound): {$case, $name, value: value} + $bound;
    def most($case; $name; $field; $most): row($case; $name; of($case; $field); {$most});
    def shows($case; $name; $field): row($case; $name; of($case; $field); {});
    def ratio($case; $top; $bottom): [of($case; $top, $bottom)] | first(.[] | strings) // .[0] / .[1];
  shows("clients"; "Mounting them all, ms"; "mount_ms"),
  shows("clients"; "All append to one file without an error, lines/s"; "lines_lines_s"),
  most("clients"; "A node's CPU while they are idle, %"; "idle_cpu"; 5),
  most("clients"; "A node's memory for each, KiB"; "node_kib"; 100),
  most("clients"; "A client's own memory, MiB"; "client_own_mib"; 8),
  most("clients"; "Its proportional set, MiB"; "client_pss_mib"; 8),
  shows("clients"; "Its resident set, MiB"; "client_rss_mib"),
  most("clients"; "The longest write when the leader and controller is killed, ms"; "kill_max_ms"; 2000),
  shows("clients"; "From that node's start until all have dialed it, ms"; "return_ms"),
  most("clients"; "The longest write meanwhile, ms"; "return_max_ms"; 2000),
  most("clients"; "Sessions that ended"; "sessions_lost"; 0),
  most("hidden"; "A lone client's own memory, MiB"; "client_own_mib"; 8),
  most("hidden"; "Its proportional set, MiB"; "client_pss_mib"; 8),
  shows("hidden"; "Its resident set, MiB"; "client_rss_mib"),
  shows("writer"; "One writer on a client, lines/s"; "client_lines_s"),
  row("writer"; "Over one on a node without a replica"; ratio("writer"; "client_lines_s"; "node_lines_s"); {least: 0.9}),
  shows("greedy"; "A quiet client's p99 before, µs"; "before_p99_us"),
  shows("greedy"; "Its p99 beside the flood, µs"; "during_p99_us"),
  most("greedy"; "Its longest write, ms"; "during_max_ms"; 1000),
  shows("greedy"; "The flood, MB/s"; "flood_mb_s"),
  most("sessions"; "Bytes that the metadata has gained"; "metadata_bytes"; 0),
  most("sessions"; "Producers that a replica has gained"; "producers"; 0);

def within_bound: (.value | type == "number") and .value <= (.most // infinite) and .value >= (.least // 0);

def fleet_table:
  . as $records | [[] | fleet_rows.case] as $cases
  | [.[] | select(.case | IN($cases[])) | .percent] | unique | select(length > 0)
  | . as $percents
  | (["Case", "Figure", ($percents[] | "\(.)%"), "Must hold", "Result"] | table_row),
    "|---|---|\($percents | map("--:|") | add)---|---|",
    ([$percents[] as $percent | $records | map(select(.percent == $percent)) | [fleet_rows]]
      | transpose[] | . as $sizes | .[0] | .case as $case | select($records | any(.case == $case))
      | ["`\(.case)`", .name, ($sizes[].value | shown),
         if .most or .least
         then (if .most then "at most \(.most | shown)" else "at least \(.least | shown)" end),
              ($sizes | all(within_bound) | verdict)
         else "", "" end]
      | table_row),
    "";
