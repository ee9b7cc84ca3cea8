#!/bin/bash
# An outage hides no outcome from a writer, and takes no line that acks=close has accepted.
. "$(dirname "$0")/lib.sh"
cluster 4 --set node.timeout.ms=120000 --set replica.lag.time.max.ms=120000
partition p 1,2,3 delivery.timeout.ms=2s
for name in queue full saved; do partition $name 1,2,3 acks=close delivery.timeout.ms=2s; done
for name in p queue full saved; do must touch "$T/4/$name/f"; done

### Short counts

# Node 3 is frozen between two requests of one call: the first is half a line, which needs no
# replica. Each program prints how the call ended, and then how its next two writes do.
short_count() {
	python3 -c "import errno, mmap, os, sys, time
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def attempt(call, *arguments):
    try: print(call(fd, *arguments), flush=True)
    except OSError as error: print(errno.errorcode[error.errno], flush=True)
$2
while not os.path.exists(sys.argv[2]): time.sleep(0.05)
attempt(os.write, b'next\n'); attempt(os.write, b'next\n')" "$T/2/p/$1" "$T/resumed" >"$T/said.$1"
}
said() { same "$(xargs <"$T/said.$1")" "$2"; }
must touch "$T/2/p/"{split,whole}
must gives ok append 1 "$T/4/queue/f"
freeze 3
short_count split 'attempt(os.writev, [b"x"] * 256 + [b"\n"])' &
short_count whole 'os.write(fd, b"x" * 4096); attempt(os.write, b"\n")' &

### A queue

check "acks=close accepts a line" gives ok write 1 'accepted|'
in_background full python3 -c 'import os, sys
fd, size = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND), 0
try:
    while True: size += os.write(fd, b"%099d\n" % 0 * 1000)
finally: print(size)' "$T/4/full/f" >"$T/said.full"
check "a sync times out" gives ETIMEDOUT fsync 1
check "with its cause" explained 4 'queue/f.*ETIMEDOUT'
check "later writes are refused" gives EROFS write 1 'refused|'
check "a writer that fills the queue times out" within 20 ended full 1
must within 10 said split 256
must within 10 said whole ETIMEDOUT

thaw 3
check "the descriptor works again" within 20 gives ok write 1 'after|'
must gives ok close 1
check "and has lost nothing" holds "$T/1/queue/f" "$(lines accepted after)"
delivered() { said full "$(stat -c %s "$T/1/full/f")"; }
check "the full queue holds just what its writes took" within 20 delivered

must within 20 append "$T/2/p/f" resumed
touch "$T/resumed"
check "the write after a short count reports the unknown outcome" within 20 said split '256 ETIMEDOUT 5'
check "one that was reported is not repeated" within 20 said whole 'ETIMEDOUT 5 5'

### A stop

must gives ok append 2 "$T/4/saved/f"
freeze 1
must gives ok write 2 'first|'
must gives ok write 2 'second|half'
check "a node that cannot deliver its queue exits 1" end_node TERM 4 1
check "and says so" grep -q 'stopped without delivering 13 bytes' "$T/log.4"
check "the lines are saved" same "$(cat "$T/c/4/lost+found/undelivered/"*-saved-f)" "$(lines first second)"
check "and the half line apart" holds "$T/c/4/lost+found/unfinished/"*-saved-f half
thaw 1
finish
