# What isrfs is compared with, and the targets.
include "figures";

# A side is a system, and whether it waits for the disks.
def synced($system): {$system, flush: "synced"};
def unsynced($system): {$system, flush: "unsynced"};

def side_name:
  {isrfs: ["isrfs", "isrfs, flush.ms=1000"],
   baseline: ["the baseline", "the baseline, flush.ms=1000"],
   "no-ledger": ["isrfs without its ledger", "isrfs without its ledger, flush.ms=1000"],
   floor: ["bare processes"],
   "null": [null, "a do-nothing daemon"],
   valkey: ["Valkey, appendfsync always", "Valkey"],
   nats: ["NATS, sync_interval always", "NATS"],
   kafka: ["Kafka, flush.messages=1", "Kafka"],
   gluster: ["GlusterFS, fdatasync", "GlusterFS"]}[.system][if .flush == "synced" then 0 else 1 end];

def workloads:
  setup as $setup
  | def rate($name): {$name, unit: "lines/s", field: "lines_s"};
    def each_second($name): rate($name) + {unit: "a second"};
    def stall($name): {name: "Longest stall, \($name)", unit: "ms", field: "max_ms", lower: true};
    def memory($name): {name: "Resident memory, \($name)", unit: "MiB", field: "mib", lower: true};
  {line: rate("One writer"),
   follower: rate("One writer on a follower's mount"),
   six: rate("Six writers of one log"),
   partitions: rate("32 writers on 32 partitions"),
   files: rate("32 writers on 32 files of one partition"),
   echo: rate("Open, append, close"),
   sync: rate("A sync after each line"),
   close: rate("A write for each line, acks=close"),
   bulk: {name: "Bulk, acks=close", unit: "MB/s", field: "mb_s"},
   local: rate("A write for each line, acks=local"),
   "local-cut": rate("The same while cut off"),
   pinned: rate("The same with daemon and writer on one processor"),
   drain: {name: "Draining a spool", unit: "MB/s", field: "mb_s"},
   "bulk-waits": {name: "Bulk, acks=all", unit: "MB/s", field: "mb_s"},
   read: {name: "First read of \($setup.BULK_MIB) MiB", unit: "MB/s", case: "bulk", field: "read_mb_s"},
   small: {name: "First read of \($setup.SMALL_MIB) MiB of 100-byte appends", unit: "MB/s", field: "read_mb_s"},
   visible: {name: "Write to readable elsewhere, p50", unit: "µs", field: "p50_us", lower: true},
   followers: {name: "The last of 100 followers against one", unit: "times", field: "ratio", lower: true},
   create: each_second("Creating a file with one line"),
   lock: each_second("Taking and releasing a lock"),
   cursor: each_second("Moving a cursor"),
   "stall-term": stall("SIGTERM"),
   "stall-kill": stall("kill -9"),
   "stall-stop": stall("frozen"),
   restart: stall("SIGUSR2 to the writer's own node"),
   keeper: memory("what the keeper adds"),
   "memory-fresh": memory("fresh"),
   "memory-used": memory("after the runs")}
  | with_entries(.value = {case: .key} + .value);

# isrfs should be $target times better than each of the sides. A side names its case where that
# differs from ours.
def beats($workload; sides; $target): {$workload, side: sides, $target};
def beside($workload; sides): beats($workload; sides; null);
def at_most($workload; $target): beats($workload; null; $target);

def default_targets:
  beats("line"; synced("floor"); 0.6),
  beats("line"; unsynced("nats"); 1.3),
  beats("line"; unsynced("kafka"), synced("nats", "kafka"); 2),
  beside("line"; synced("valkey", "baseline"), synced("gluster") + {case: "sync"}),
  beats("line"; synced("no-ledger"); 0.95),
  beside("follower"; unsynced("nats") + {case: "line"}),
  beside("six"; synced("valkey", "nats", "kafka")),
  beats("partitions", "files"; unsynced("isrfs"); 0.7),
  beats("bulk"; unsynced("nats", "kafka"); 2),
  beside("bulk-waits"; unsynced("kafka") + {case: "bulk"}),
  beats("local", "local-cut"; unsynced("null") + {case: "close"}; 0.8),
  beside("pinned"; unsynced("null")),
  beats("drain"; synced("isrfs") + {case: "bulk"}; 0.5),
  beats("echo"; unsynced("gluster"); 10),
  beside("visible"; unsynced("nats")),
  beside("partitions", "bulk"; synced("baseline")),
  beats("create", "lock", "cursor"; synced("baseline"); 2),
  beats("stall-term", "stall-kill", "stall-stop", "memory-fresh", "memory-used"; synced("baseline"); 1),
  at_most("stall-term"; 100),
  at_most("stall-kill"; 500),
  at_most("stall-stop"; setup.NODE_TIMEOUT_MS + 600),
  at_most("restart"; 300),
  at_most("keeper"; 2),
  beside("stall-kill"; unsynced("nats", "kafka")),
  beats("memory-fresh", "memory-used"; unsynced("nats"); 1),
  beats("memory-fresh", "memory-used"; unsynced("kafka"); 10),
  beside("memory-used"; unsynced("valkey", "gluster"));

def unsynced_targets:
  beats("line"; unsynced("valkey"); 1.75),
  beats("line"; unsynced("nats"); 4),
  beats("line"; unsynced("kafka"); 3),
  beside("line"; unsynced("gluster", "baseline")),
  beats("follower"; unsynced("nats", "kafka") + {case: "line"}; 2),
  beats("six"; unsynced("nats", "kafka"); 2),
  beside("six"; unsynced("valkey")),
  beats("echo"; unsynced("gluster"); 15),
  beats("sync"; synced("gluster"); 2),
  beats("close"; unsynced("null"); 0.5),
  beats("line", "close"; unsynced("no-ledger"); 0.95),
  beats("bulk"; unsynced("nats", "kafka", "gluster"); 3),
  beats("visible"; unsynced("nats"); 3),
  beats("visible"; unsynced("kafka"); 2.5),
  beside("visible"; unsynced("valkey")),
  at_most("followers"; 10),
  beats("small", "read"; unsynced("gluster"); 5),
  beside("read"; unsynced("nats", "kafka"));

# The runs of a workload on a side: null if there are none.
def measured($workload; $side):
  map(select(.system == $side.system and .flush == $side.flush and .case == ($side.case // $workload.case)))
  | if length == 0 then null
    elif any(.failed) then {failed: true}
    else map(.[$workload.field]) as $values
      | {median: ($values | median), least: ($values | min), most: ($values | max), runs: length,
         p99_us: (if $workload.field | IN("lines_s", "p50_us") then map(.p99_us) | median else null end)}
    end;

def times_better($ours; $theirs):
  if [$ours, $theirs] | all(type == "number") | not then null
  elif .lower then $theirs / $ours
  else $ours / $theirs
  end;

# Those of $flush that isrfs ran. One with no target is left out unless the other side ran too.
def comparisons($flush):
  . as $records | workloads as $workloads
  | if $flush == "synced" then default_targets else unsynced_targets end
  | . + $workloads[.workload]
  | . as $row
  | .ours = ($records | measured($row; {system: "isrfs", $flush}))
  | .theirs = ($records | if $row.side then measured($row; $row.side) else null end)
  | select(.ours and (.target or .theirs))
  | .ratio = times_better(.ours.median; .theirs.median);
