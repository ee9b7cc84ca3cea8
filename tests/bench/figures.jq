# Shared by the reports. The input of each is the array of all records of a run.

def median: sort | if length == 0 then null else (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2 end;

# The median of a field over the records that `chosen` holds for; "failed" if any of them did.
def figure(chosen; $field):
  map(select(chosen)) | if any(.failed) then "failed" else map(.[$field] | values) | median end;

def with_commas: if length > 3 then (.[:-3] | with_commas) + "," + .[-3:] else . end;

# Three significant digits, or a whole number.
def shown:
  if . == null then ""
  elif type == "string" then .
  elif . >= 100 then round | tostring | with_commas
  elif . >= 10 then . * 10 | round / 10 | tostring
  else . * 100 | round / 100 | tostring
  end;

def table_row: "| " + join(" | ") + " |";

def setup: first(.[] | select(.case == "setup"));

def hardware:
  setup | "Measured on \(.date): \(.cores) cores of \(.cpu), \(.gib) GiB, \(.disk), Linux \(.kernel).";

# Of true, false or null.
def verdict: if . == null then "not measured" elif . then "met" else "**missed**" end;
