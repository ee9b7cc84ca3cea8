#!/bin/bash
# What becomes of a write that does not end in a newline: binary data, and the half lines of writers
# that are killed or outlive their mount.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
must chmod 755 "$T"
must chmod 777 "$T/1/p"
A=$T/1/p B=$T/2/p SAVED=$T/c/2/lost+found/unfinished
ulimit -c 0

saved() { within 10 grep -rqaxF "$1" "$SAVED"; }

# program FILE CODE: Python, with `fd` open for appending. Its status is ignored.
program() {
	python3 -c "import os, signal, sys, threading, time
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
$2" "$1" || true
} 2>/dev/null

### Binary data

must gives ok append 1 "$B/text"
must gives ok write 1 'ended mount'
program "$B/binary" 'os.write(fd, b"kept "); os.write(fd, b"a\n\0\nb"); os.kill(os.getpid(), 9)'
check "a write with a NUL is sent at once, with what was kept back" cmp "$A/binary" <(printf 'kept a\n\0\nb')
check "as one record" within 10 holds "$A/.state/leo" 1

### Killed writers

for signal in KILL TERM INT SEGV ABRT PIPE; do
	program "$B/f" "os.write(fd, b'whole\nhalf $signal')
if signal.SIG$signal != 9: signal.signal(signal.SIG$signal, signal.SIG_DFL)
signal.raise_signal(signal.SIG$signal)"
	check "SIG$signal: the half line is saved" saved "half $signal"
done
check "only the whole ones are records" same "$(uniq -c "$A/f" | xargs)" '6 whole'
check "each is named" within 10 explained 2 'p/f.*half a line.*killed.*lost\+found/unfinished/.*-p-f'

threads='for _ in range(8): threading.Thread(target=time.sleep, args=[60]).start()'
for i in {1..8}; do
	program "$B/threads" "$threads
os.write(fd, b'exited;'); os._exit(0)"
	program "$B/threads" "$threads
threading.Thread(target=lambda: (os.write(fd, b'thread $i'), os.kill(os.getpid(), 15))).start()"
done
check "whichever thread closes, an exit sends and a signal does not" \
	holds "$A/threads" "$(printf 'exited;%.0s' {1..8})"
check "but saves" saved 'thread 8'

{
	echo before
	bash -c 'printf "killed child" && kill -KILL $$'
	printf 'one '
	bash -c 'kill -KILL $$'
	/bin/echo line
} >>"$B/shell" 2>/dev/null
check "a shell goes on after a killed child, and keeps its own piece" holds "$A/shell" "$(lines before 'one line')"
check "the child's is saved" saved 'killed child'

### Duplicates

# The second host writes while the first is in mid-line, after its shell has closed a duplicate.
# shellcheck disable=SC2016 # The inner shell expands it.
for shell in bash dash; do
	$shell -c 'printf "step: "; echo note >&2; echo between >>"$0"; echo ok' "$A/$shell" >>"$B/$shell" 2>/dev/null
	check "a redirection in $shell does not cut its line" holds "$A/$shell" "$(lines between 'step: ok')"
done
{ bash -c 'exec 3>>"$0" && printf "half on 3" >&3 && kill -KILL $$' "$B/duplicate"; } 2>/dev/null
check "nor does it send a line whose writer is then killed" saved 'half on 3'
exec 3>>"$B/duplicate"
echo first >&3
printf closed >>"$B/duplicate"
check "another open of the file does not hold a line back" holds "$A/duplicate" "$(lines first closed)"
printf ', last' >&3
exec 3>&-
check "and the last duplicate sends it" holds "$A/duplicate" "$(lines first 'closed, last')"
program "$B/exec" 'os.set_inheritable(os.dup(fd), True); os.write(fd, b"before exec"); os.execlp("true", "true")'
check "an execve() that closes one neither hangs nor loses the line" holds "$A/exec" 'before exec'
program "$B/moved" "os.write(fd, b'step: '); os.fdopen(os.dup(fd), 'a').close()
os.system('echo between >>$A/moved'); os.write(fd, b'ok\\n')"
check "a duplicate counts after a seek too" holds "$A/moved" "$(lines between 'step: ok')"

# sent_by_close FILE CODE: CODE opens `last`, and writes "bbb" to it, so that `fd` has the same
# position. The child that holds `last` open keeps its RELEASE from sending the line.
sent_by_close() {
	program "$B/$1" "import subprocess
def reopen(path=sys.argv[1]): return os.open(path, os.O_WRONLY | os.O_APPEND)
$2
assert os.lseek(fd, 0, os.SEEK_CUR) == os.lseek(last, 0, os.SEEK_CUR)
child = subprocess.Popen('cat', stdin=subprocess.PIPE, pass_fds=[last])
os.close(last); print(open('$A/$1').read()); child.communicate()" | grep -q 'bbb$'
}
check "another open at the same position is no duplicate" sent_by_close twice \
	'os.write(fd, b"aaa"); last = reopen(); os.write(last, b"bbb")'
check "nor one that a seek has brought there" sent_by_close sought \
	"last = reopen(); os.write(last, b'bbb'); os.system('echo aa >>$A/sought'); os.lseek(fd, 0, os.SEEK_END)"
check "nor one that the writer has inherited" sent_by_close inherited 'os.write(fd, b"aaa")
if os.fork(): os.wait(); os._exit(0)
last = reopen(); os.write(last, b"bbb")'
check "nor one that it was sent" sent_by_close passed 'import socket; near, far = socket.socketpair()
if not os.fork(): socket.send_fds(far, [b"x"], [reopen()]); near.close(); far.recv(1); os._exit(0)
os.close(fd); fd = socket.recv_fds(near, 1, 1)[1][0]
os.write(fd, b"aaa"); last = reopen(); os.write(last, b"bbb")'
check "nor one on another mount" sent_by_close mounts \
	"os.write(fd, b'aaa'); last = reopen('$T/3/p/mounts'); os.write(last, b'bbb')"

# The other process has a descriptor at the same position, which the shell cannot have.
mkfifo "$T/written" "$T/ended"
{ exec >>"$B/beside" && printf 'other ' && echo >"$T/written" && read -r <"$T/ended"; } &
read -r <"$T/written"
bash -c 'exec >>"$1"; printf "step: "; : >&2; echo between >>"$0"; echo ok' "$A/beside" "$B/beside"
check "other writers' opens cut no line" holds "$A/beside" "$(lines between 'step: ok')"
echo >"$T/ended"
wait $!

### The bound

# flood USER COUNT: that many writers are killed, each with almost a MiB kept back.
flood() {
	program "$B/flood.$1" "os.setuid($1)
for _ in range($2):
    if not os.fork(): os.write(fd, b'x' * 1000000); os.kill(os.getpid(), 9)
    os.wait()"
}
copies() { find "$SAVED" -name "*-$1-1000000-*" | wc -l; }
has_copies() { same "$(copies "$1")" "$2"; }
bounded() { (($(du -sk "$SAVED" | cut -f 1) <= 65536)); }

flood 1001 70
check "a user's half lines beyond the bound are only named" within 20 explained 2 'of user 1001.*not saved'
check "and the bound holds" bounded

stop 2
check "a stop makes no record of a half line" holds "$A/text" ''
check "but saves it" saved 'ended mount'
start 2
check "and the next run names it" explained 2 'earlier run saved half a line.*-p-text'

flood 1002 40
check "after a restart too, another user gets half" within 20 has_copies 1002 33
check "which the first gives up" has_copies 1001 33
program "$B/f" 'os.write(fd, b"a small one"); os.kill(os.getpid(), 9)'
check "a third finds room" saved 'a small one'
check "no one with less has lost any" saved 'half KILL'
check "and the bound still holds" bounded
must rm "$SAVED"/*-1001-*
flood 1002 1
check "deleting copies makes room" within 20 has_copies 1002 34

### An outage in mid-line

partition q 1,2,3 delivery.timeout.ms=1500
exec 3>>"$T/2/q/f"
printf 'step: ' >&3
stop 1
stop 3
refused() { ! echo refused 2>/dev/null >>"$T/2/q/f"; }
must refused
: >&3
start 1 3
must within 30 in_sync q 1,2,3
must within 30 eval "echo back >>'$T/2/q/other'"
echo ok >&3
check "a redirection during an outage does not break a line" grep -qx 'step: ok' "$T/1/q/f"
exec 3>&-
finish
