# What must hold when disks and links are slow, and under crowds.
include "figures";

# The median of a case's figure at a size, or the words that stand for it.
def at($case; $field; $percent):
  map(select(.case == $case and .percent == $percent))
  | if any(.[($field | split("_")[0]) + "_broke"]) then "a write failed"
    else first(.[][$field] | strings) // figure(true; $field) // "failed"
    end;

def over($top; $bottom): first($top, $bottom | strings) // $top / $bottom;

def holds:
  . as $records | (map(.percent | values) | unique) as $percents | $percents[-1] as $full
  | def of($case; $field): $records | at($case; $field; $full);
    def ratio($case; $top; $bottom): over(of($case; $top); of($case; $bottom));
    def count($all): $all * $full / 100 | floor | shown;
    def hold($case; $name; value; $bound):
      select($records | any(.case == $case and .percent == $full)) | {$case, $name, value: value} + $bound;
    def shows($case; $name; $field): hold($case; $name; of($case; $field); {});
    def most($case; $name; $field; $most): hold($case; $name; of($case; $field); {$most});
    def beside_crowd($case; $who):
      shows($case; "The nodes' processor time for an append, µs"; "alone_us"),
      hold($case; "The same beside \(count(10000)) \($who), times"; ratio($case; "beside_us"; "alone_us"); {most: 1.1});
    def beside_job($case; $job):
      hold($case; "A writer's p99 beside \($job), times"; ratio($case; "during_p99_us"; "before_p99_us"); {most: 3});
  (("mirror", "backup", "restore") as $command
   | hold("mirror"; "The rate of `\($command)` over the bulk rate"; ratio("mirror"; "\($command)_mb_s"; "fill_mb_s"); {least: 0.5})),
  most("sync-200"; "Failover at 200 ms a sync, s"; "failover_s"; 30),
  most("sync-1000"; "Failover at 1 s a sync, s"; "failover_s"; 30),
  most("storm"; "\(count(10000)) partitions fail over at 20 ms a sync, s"; "failover_s"; 15),
  most("storm"; "Reports that a survivor was fenced"; "fenced"; 0),
  most("storm"; "All three nodes restart together, s"; "restart_s"; 15),
  hold("shared-link"; "20 partitions on 50 Mbit/s: the slowest's rate over the fastest's";
    of("shared-link"; "writers_evenness"); {least: 0.8}),
  most("shared-link"; "Reports that an ISR shrank"; "shrinkings"; 0),
  shows("shared-link"; "Their rate together, of 3.1 that the link allows, MB/s"; "writers_mb_s"),
  most("behind-copy"; "The longest wait of a line behind a copy at 50 Mbit/s, ms"; "line_max_ms"; 50),
  hold("behind-copy"; "The link's rate meanwhile, Mbit/s"; of("behind-copy"; "link_mbit_s"); {least: 25}),
  beside_crowd("readers"; "idle readers"),
  beside_crowd("lockers"; "lock waiters"),
  most("rotation"; "The longest write while \(count(10000)) files rotate, ms"; "writer_max_ms"; 1000),
  shows("rotation"; "Until all have rotated, with a start 3 s ahead, s"; "rotated_s"),
  most("cursor"; "The longest write beside a cursor that moves at 100 ms a sync, ms"; "during_max_ms"; 50),
  shows("cursor"; "Moves until then"; "moves"),
  shows("cursor"; "The longest write before, ms"; "before_max_ms"),
  most("hostile"; "A node's memory under one greedy user, MiB"; "one_mib"; 1024),
  most("hostile"; "Under four, MiB"; "four_mib"; 2048),
  hold("hostile"; "Root's writes that failed meanwhile"; of("hostile"; "root_mb_s") | strings // 0; {most: 0}),
  shows("hostile"; "Their rate, at 4 KiB each, MB/s"; "root_mb_s"),
  most("hostile"; "What \(count(200)) more killed writers add, MiB"; "killed_mib"; 20),
  ($percents[0] as $least | select($least < $full)
    | hold("partitions"; "Creating \(count(10000)) partitions against \(100 * $least | shown), times";
      over(of("partitions"; "create_ms"); $records | at("partitions"; "create_ms"; $least)); {most: ($full / $least)})),
  hold("scrub"; "A writer's p99 beside the fastest scrub, times";
    ratio("scrub"; "during_p99_us"; "before_p99_us"); {most: 1.5}),
  beside_job("catch-up"; "a catch-up"),
  beside_job("cold-read"; "a cold `cat`");

def bound:
  (.value | type == "number") as $is_number
  | if .most then "at most \(.most | shown)", ($is_number and .value <= .most | verdict)
    elif .least then "at least \(.least | shown)", ($is_number and .value >= .least | verdict)
    else "", ""
    end;

def holds_table:
  [holds] | select(length > 0)
  | (["Case", "Figure", "Measured", "Must hold", "Result"] | table_row),
    "|---|---|--:|---|---|",
    (.[] | ["`\(.case)`", .name, (.value | shown), bound] | table_row),
    "";
