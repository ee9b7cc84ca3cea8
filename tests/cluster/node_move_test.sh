#!/bin/bash
# Nodes get new addresses: while they run, while they are down, and in a cluster of one.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
on_hosts 4
cluster 3
partition p 1,2,3
add_client web --allow 'p:append,read'
mount_client web 4
must append "$T/1/p/f" before

# readdress HOST OLD NEW
readdress() {
	must on "$1" ip address delete "10.78.0.$2/24" dev eth0
	must on "$1" ip address add "10.78.0.$3/24" dev eth0
}
move() { on 1 isrfs node move "$1" "$2" "$T/1"; }
move_is_refused() { refused "$1" "nsenter --net=$T/net.1 isrfs node move $2 $3 $T/1"; }
healthy() { quietly isrfs health "$T/$1" --wait 40s; }

check "a member's address is refused" move_is_refused 'in use by node 3' 2 "$(address 3)"
echo "$(address 3 | cut -d: -f1) third" >"$T/hosts"
check "also under another name" refused 'in use by node 3' \
	"unshare -m sh -c 'mount --bind $T/hosts /etc/hosts && isrfs node move 2 third:$(address 3 | cut -d: -f2) $T/1'"
must on 3 ip address add 10.78.0.33/24 dev eth0
must quietly isrfs init "$T/other" 10.78.0.33:7420
must mkdir "$T/other/mnt"
nsenter --net="$T/net.3" isrfs mount -f "$T/other/1" "$T/other/mnt" 2>"$T/log.other" &
pid[9]=$!
must within 30 holds "$T/other/mnt/.cluster/node" 1
check "so is another program's" move_is_refused 'what answers there is not node 2' 2 10.78.0.33:7420
check "and an unknown node" move_is_refused 'no node 7' 7 10.78.0.7:7420
check "and a wildcard" move_is_refused 'bad address' 2 0.0.0.0:7420

check "the only node of a cluster moves" quietly on 3 isrfs node move 1 10.78.0.33:7421 "$T/other/mnt"
check "and listens there" within 30 on 3 sh -c 'ss -Hltn src 10.78.0.33 | grep -q :7421'
stop 9
must on 3 ip address delete 10.78.0.33/24 dev eth0

### A node that runs, while another node and a client are away

stop 3
stop 4
check "a running node moves" quietly move 2 10.78.0.2:7500
check "and listens at its new address alone" within 30 on 2 sh -c 'ss -Hltn | grep -q :7500 && ! ss -Hltn | grep :7420'
check "history has it" grep -q 'move node 2 to 10.78.0.2:7500' "$T/1/.cluster/history"
start 3
start_client 4
check "those that were away learn of it" healthy 4

### A host gets another address, and nobody is told

stop 3
readdress 3 3 103
check "the node says what to do" refused 'isrfs node move' "nsenter --net=$T/net.3 isrfs mount -f $T/c/3 $T/3"
echo listen=0.0.0.0:7420 >>"$T/c/3/isrfs.conf"
start 3
must within 30 in_sync p 1,2,3
check "health fails though it works" within 30 refused 'node 3 runs, but nodes 1,2 cannot reach it' "isrfs health $T/1"

stop 3
sed -i '$d' "$T/c/3/isrfs.conf"
check "a node that is down moves" quietly move 3 10.78.0.103:7420
start 3
check "and finds that out from its peers" healthy 4

### Each remembers, without the one node that has not moved

must within 30 test -s "$T/c/3/address"
for n in 4 1 2 3; do stop $n; done
start 3 2
start_client 4
check "the cluster comes back at the new addresses" within 40 append "$T/4/p/f" after
check "with its data" holds "$T/3/p/f" "$(lines before after)"

### A node that is moved ahead of its host

start 1
must healthy 1
must quietly move 1 10.78.0.101:7420
must within 30 grep -q 10.78.0.101 "$T/c/1/address"
kill_node 1
start 1
check "it starts again meanwhile, and health says what it lacks" \
	within 30 refused 'node 1 runs, but cannot listen at 10.78.0.101' "isrfs health $T/1"
must on 1 ip address add 10.78.0.101/24 dev eth0
check "until the host has the address" healthy 1
finish
