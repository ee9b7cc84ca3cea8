#!/bin/bash
# Shell tools append through three mounts, and every line stays whole.
. "$(dirname "$0")/lib.sh"
cluster 3
must mkdir "$T/1/p"
A=$T/1/p B=$T/2/p C=$T/3/p

must append "$A/f" one
must append "$B/f" two
must quietly tee -a "$C/f" <<<three
for n in 1 2 3; do check "mount $n reads all three" holds "$T/$n/p/f" "$(lines one two three)"; done
must append "$C/other" four five
check "offsets count the lines of every file" within 10 holds "$B/.state/hw" 5

buffered() { awk -v n="$1" 'BEGIN { for (i = 1; i <= 50000; i++) print "host" n, i, "end" }' >>"$2"; }
for n in 1 2 3; do in_background "awk$n" buffered "$n" "$T/$n/p/mixed"; done
for n in 1 2 3; do
	check "buffered writer $n succeeds" within 60 ended "awk$n" 0
	check "with whole lines, in order" cmp <(grep "^host$n " "$A/mixed") <(seq -f "host$n %.0f end" 50000)
done
check "there is nothing else" same "$(wc -l <"$B/mixed")" 150000
check "the order is the same everywhere" cmp "$B/mixed" "$C/mixed"

must gives ok append 1 "$A/pieces"
must gives ok write 1 'whole|half a li'
must append "$B/pieces" between
check "an unfinished line is kept back" holds "$C/pieces" "$(lines whole between)"
must gives ok write 1 'ne|synced'
must gives ok fsync 1
check "until its newline or an fsync" holds "$C/pieces" "$(lines whole between 'half a line' synced)"
must gives ok write 1 ', closed'
must gives ok close 1
check "or a close" same "$(tail -n 1 "$C/pieces")" "synced, closed"
{ printf 'year: '; date -ud @0 +%Y; } >>"$B/two-processes"
check "two processes make one line" holds "$A/two-processes" "year: 1970"

head -c 20000000 /dev/urandom >"$T/random"
head -c 3500000 /dev/zero >"$T/no-newline"
must cp "$T/random" "$T/no-newline" "$B"
check "binary data is exact" cmp "$T/random" "$C/random"
check "so is a line of several MiB" cmp "$T/no-newline" "$A/no-newline"

partition framed 1,2,3 framing=write
must gives ok append 2 "$T/2/framed/f"
must gives ok write 2 'a|b|c'
check "framing=write keeps nothing back" holds "$T/3/framed/f" "$(lines a b c)"
must gives ok write 2 d
check "and makes a record of each write" holds "$T/1/framed/.state/leo" 2
must gives ok close 2
finish
