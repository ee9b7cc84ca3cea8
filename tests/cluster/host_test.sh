#!/bin/bash
# The host around the node: logs that nobody reads, an address that comes late, and files under the
# mount point.
. "$(dirname "$0")/lib.sh"

# This machine's syslog cannot be reached from here on.
must mkdir "$T/dev" "$T/1" "$T/late"
must mount -t tmpfs none "$T/dev"
must cp -a /dev/{null,zero,urandom,fuse,fd} "$T/dev"
must mount --move "$T/dev" /dev
init_cluster 1
run=(isrfs mount "$T/c/1" "$T/1")

# Each refusal is logged.
refusals() { for _ in {1..30}; do refused 'not permitted' ": >$T/1/p/f" || return; done; }

### A syslogd that has stopped reading

python3 -Ic 'import signal, socket, sys
server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in "12")
server.bind("/dev/log")
client.setblocking(False)
try:
    while True: client.sendto(b"filler", "/dev/log")
except BlockingIOError: pass
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("full", flush=True)
signal.sigwait([signal.SIGUSR1])
while True: print(server.recv(4096).decode(), flush=True)' >"$T/syslog" &
syslogd=$!
must within 30 grep full "$T/syslog"

check "a node starts although syslog is full" timeout 30 "${run[@]}"
must mkdir "$T/1/p"
must append "$T/1/p/f" one
check "and answers calls that it logs" refusals
node=$(<"$T/c/1/isrfs.pid")
must kill "$node"
check "and exits" within 30 gone "$node"

must timeout 30 "${run[@]}"
must refusals
must kill -USR1 $syslogd
check "its warnings arrive once syslog reads again" within 30 grep '^<28>.* p/f: ' "$T/syslog"
node=$(<"$T/c/1/isrfs.pid")
must kill "$node"
must within 30 gone "$node"

### A full pipe

must mkfifo "$T/pipe"
exec 7<>"$T/pipe"
must refused unavailable "dd if=/dev/zero of=$T/pipe oflag=nonblock bs=4096"
"${run[@]}" -f 2>&7 &
pid[1]=$!
check "a node starts although its standard error is full" within 30 holds "$T/1/p/f" one
check "and answers calls that it logs" refusals
check "and exits" end_node TERM 1 0
timeout 30 "${run[@]}" -f --set "boot.id.file=$T/nowhere" 2>&7
check "and so does one that fails" same $? 1
exec 7>&-

### An address that comes late

must cp /etc/hosts "$T/hosts"
must mount --bind "$T/hosts" /etc/hosts
must quietly isrfs init "$T/named" late.example:7420
late=(isrfs mount "$T/named/1" "$T/late" -f)
check "a name that does not resolve is refused" refused 'cannot resolve' "${late[*]}"
check "also after a wait" refused 'cannot resolve' "${late[*]} -o wait=100ms"
check "a wait is for nothing else" refused nowhere "${late[*]} -o wait=1h --set boot.id.file=$T/nowhere"

"${late[@]}" -o wait=1h 2>"$T/log.2" &
pid[2]=$!
check "a node says that it waits for its name" within 30 grep waiting "$T/log.2"
check "and can be stopped meanwhile" end_node TERM 2 143

append "$T/hosts" '10.78.0.1 late.example'
"${late[@]}" -o wait=1h 2>"$T/log.2" &
pid[2]=$!
check "it waits for its address too" within 30 grep 'not an address of this host' "$T/log.2"
check "without a mount" not mountpoint -q "$T/late"
must ip address add 10.78.0.1/32 dev lo
check "and comes up when that appears" within 30 holds "$T/late/.cluster/node" 1
finish
