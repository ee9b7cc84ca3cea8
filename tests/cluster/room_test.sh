#!/bin/bash
# A user whose queued lines fill a share of the mount's memory waits for room, and holds up no other.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=120s --set delivery.timeout.ms=120s --set flush.ms=1000
must quietly isrfs create "$T/1/p" --partitions 270 --replicas 2 --set acks=close
partition other 1
must within 60 quietly isrfs health "$T/1"
must chmod 755 "$T" && must touch "$T/1/other/f" && must chmod 666 "$T/1/other/f"
must touch "$T"/1/p-{0..269}/f

# An empty queue takes a write whatever the user has queued elsewhere, so these add up.
pour() {
	python3 - "$T" <<-'END'
		import os, sys, time
		top, block = sys.argv[1], (b"x" * 1023 + b"\n") * 1000
		files = [os.open(f"{top}/1/p-{i}/f", os.O_WRONLY | os.O_APPEND) for i in range(270)]
		open(f"{top}/opened", "w").close()
		while not os.path.exists(f"{top}/go"):
		    time.sleep(0.02)
		for i, file in enumerate(files):
		    assert os.write(file, block) == len(block)
		    open(f"{top}/written.{i}", "w").close()
		for file in files:
		    os.close(file)
	END
}
in_background pour pour
must within 60 test -e "$T/opened"
freeze 2
must touch "$T/go"
must within 60 test -e "$T/written.261"
check "another user writes" setpriv --reuid 999 sh -c "echo line >>$T/1/other/f"
check "the write that finds no room waits" waiting pour
check "and has not been taken" not test -e "$T/written.262"
thaw 2
check "it goes on when there is room" within 120 ended pour 0
check "with every byte" same "$(stat -c %s "$T"/2/p-*/f | uniq -c | xargs)" "270 1024000"
finish
