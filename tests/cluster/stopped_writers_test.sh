#!/bin/bash
# Writers that get a signal in a healthy cluster, and the processes that share their descriptor.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
A=$T/1/p B=$T/2/p

grown() { (($(stat -c %s "$1") > $2)); }

# busy FILE COMMAND...: starts a writer as $writer, and returns once it has added to FILE.
busy() {
	local size
	size=$(stat -c %s "$1")
	env --default-signal "${@:2}" &
	writer=$!
	within 20 grown "$1" "$size" >&2
}

### A handled Ctrl-C

for i in {1..5}; do
	must touch "$B/handled.$i"
	must busy "$B/handled.$i" python3 -c "import itertools, sys
try:
    with open(sys.argv[1], 'a') as file:
        for i in itertools.count(): file.write('%d\n' % i)
except KeyboardInterrupt: pass" "$B/handled.$i"
	must kill -INT "$writer"
	check "a writer that handles Ctrl-C gets no error" wait "$writer"
	check "and doubles no line" same "$(sort "$A/handled.$i" | uniq -d)" ''
done

### The next command of a script

# Most of these are killed while they wait in a write that ends in the middle of a line.
rows() { busy "$1" awk 'BEGIN { for (;;) print "row " ++n " end" }'; }

for i in {1..15}; do
	rows "$A/waited"
	kill -KILL "$writer"
	wait "$writer"
	cat /dev/null || touch "$T/close failed"
	/bin/echo "marker $i"
done >>"$B/waited" 2>/dev/null
for i in {1..15}; do
	rows "$A/at-once"
	kill -KILL "$writer"
	echo "marker $i"
	wait "$writer"
done >>"$B/at-once" 2>/dev/null
for file in waited at-once; do
	check "$file: each line after a kill is stored, and none is torn" \
		same "$(grep -vxE 'row [0-9]+ end' "$A/$file")" "$(seq -f 'marker %g' 15)"
done
check "a close by another process does not fail" not test -e "$T/close failed"

### Threads, and exit statuses

# Freeing its memory keeps the process for a while after the thread that wrote has gone.
for i in {1..3}; do
	python3 -c "import os, sys, threading, time
memory = b'x' * (200 << 20)
threading.Thread(target=lambda: (os.write(1, b'half'), open(sys.argv[1], 'w'))).start()
time.sleep(60)" "$T/ready.$i" &
	within 20 test -e "$T/ready.$i" >&2
	kill -KILL $!
	echo killed
	wait $!
done >>"$B/threads" 2>/dev/null
check "a killed process's half line is not joined, whichever thread wrote it" \
	holds "$A/threads" "$(lines killed killed killed)"

for status in 0 1 129 130 143; do
	sh -c "printf '$status: '; exit $status"
	echo ended
done >>"$B/statuses"
check "an exit that reports a signal, as a JVM's does, counts as killed" \
	holds "$A/statuses" "$(lines '0: ended' '1: ended' ended ended ended)"
finish
