# The tables of docs/reference/performance.md: a row for each comparison.
include "figures";
include "comparisons";

def cell:
  if . == null then ""
  elif .failed then "failed"
  else (.median | shown)
    + (if .runs > 1 then " (\(.least | shown)–\(.most | shown))" else "" end)
    + (if .p99_us then ", p99 \(.p99_us | shown) µs" else "" end)
  end;

# Whether some pair of runs would have met the target, and another missed it.
def is_close:
  [times_better(.ours["least", "most"]; .theirs["least", "most"]) >= .target] | any and (all | not);

def outcome:
  if .ours.failed or .theirs.failed then "**failed**"
  elif .target == null then ""
  elif .side == null then .ours.median <= .target | verdict
  elif .ratio == null then null | verdict
  else (.ratio >= .target | verdict) + (if is_close then ", within the spread" else "" end)
  end;

def row:
  ["\(.name), \(.unit)", (.ours | cell),
   (.side | if . then side_name, (if .flush == "synced" then "yes" else "no" end) else "", "" end),
   (.theirs | cell),
   (if .ratio then "\(.ratio | shown)x" else "" end),
   (if .target == null then "" elif .side then "\(.target)x" else "at most \(.target | shown)" end),
   outcome]
  | table_row;

def table($flush; $title):
  [comparisons($flush)] | select(length > 0)
  | "### \($title)", "",
    (["Workload", "isrfs", "Against", "It waits for disks", "Its figure", "Times better", "Target", "Result"] | table_row),
    "|---|--:|---|---|--:|--:|--:|---|",
    (.[] | row), "";

def notes:
  hardware,
  (map(select(.case == "version" and .name != "") | if .system == "baseline" then "the baseline is \(.name)" else .name end)
    | select(length > 0) | "Programs: \(join(", "))."),
  (.[] | select(.case == "idle") | "Between runs, \(.percent)% of the processors' time was in use."),
  (.[] | select(.level == false) | (.on | split("/")) as [$flush, $case]
    | "The warm-up ended before `\($case)` was level on \({system, $flush} | side_name): "
      + "its last rates were \(.runs[-3:] | map(.rate | shown) | join("; ")), with \(.runs[-1].compiling)% of its time spent compiling."),
  (.[] | select(.case == "left-out") | "**\(.system) failed** at `\(.at)`, and ran no more.");

def tables:
  table("synced"; "Default settings: isrfs waits for three disks"),
  table("unsynced"; "With `flush.ms=1000`: isrfs does not wait for a disk"),
  notes;
