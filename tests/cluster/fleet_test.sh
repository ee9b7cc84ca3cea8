#!/bin/bash
# The commands of docs/guide/fleet.md work, and its hosts log through an outage and a reboot.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
. "$(dirname "$0")/pages.sh"
page=guide/fleet.md
cluster 3
log=$T/1/web/access.log
logged() { same "$(cut -d ' ' -f 1 "$log" | sort | xargs)" "$1"; }

check "the partition and the client are made" quietly follow 1 "Make the partition and the client" 1
for h in 11 12; do
	must cp -a "$T/c/clients/web" "$T/c/$h"
	check "host $h mounts" follow $h "Mount it on each host" 2
	check "and logs" follow $h Log 1
done
check "a node has both lines" within 20 logged "host11 host12"
check "and shows them" same "$(follow 2 Read 1 | wc -l)" 2
check "and both hosts" same "$(follow 1 Read 2 | cut -f 1-3 | tail -n 1)" "$(printf 'web\tweb:append\t2')"
check "a host cannot read" refused denied "cat $T/11/web/access.log"

for n in 1 2 3; do crash $n; done
check "a host logs while no node runs" follow 11 Log 1
must umount "$T/11"
check "and can be mounted again meanwhile" follow 11 "Mount it on each host" 2
check "and still knows the file" follow 11 Log 1
start 1 2 3
check "each line arrives once" within 40 logged "host11 host11 host11 host12"

check "the key is retired" quietly follow 1 "Retire the key" 1
check "which ends the mounts" within 30 not grep -E "$T/1[12] " /proc/mounts
finish
