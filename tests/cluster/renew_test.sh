#!/bin/bash
# Certificates are renewed under load, a bad copy is refused, and an expired one is named.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/certificates.sh"
init_cluster 3

# Here the nodes run from $T/c, and the authority is elsewhere, with no directory for node 3.
must cp -a "$T/c" "$T/authority"
must rm -r "$T/c/ca.key" "$T/authority/3"

served() { timeout 10 openssl s_client -connect "$(address "$1")" </dev/null 2>/dev/null | openssl x509; }
serves() { same "$(served "$1")" "$(<"$2")"; }
deliver() { for name in "${@:2}"; do must cp "$T/authority/$1/$name" "$T/c/$1/"; done; }
hang_up() { must kill -HUP "$(<"$T/c/$1/isrfs.pid")"; }
says() { within 30 refused "$2" "isrfs health $T/$1"; }

# listed NODE ID FILE: the node shows this certificate's expiry for ID.
listed() {
	local end
	end=$(openssl x509 -in "$3" -noout -enddate | cut -d= -f2)
	grep -E "^$2\\s.*$(date -u -d "$end" +%FT%T)" "$T/$1/.cluster/nodes"
}

must quietly backdate "$T/c/1/ca.pem" '20 days' TRUE
must quietly backdate "$T/c/2/node.pem" '10 days'
must quietly backdate "$T/c/3/node.pem" '1 hour ago'
must cp "$T/c/2/node.pem" "$T/old.pem"
start 1 2 3
check "a node warns of its certificate's end" within 10 explained 2 'certificate expires at.*isrfs renew'
check "and of its authority's" within 10 listed 1 1 "$T/c/1/ca.pem"
check "health names them" says 2 'certificates of nodes 1,2 expire'
check "an expired node says why it is alone" says 3 'certificate of node 3 expired'
check "and so does its peer" within 30 explained 1 'node 3.*certificate that has expired'

check "a node's directory is no authority" refused 'directory of node 1 alone' "isrfs renew $T/c/1"
check "nor is one without the key" refused 'ca.key: No such file' "isrfs renew $T/c"
check "a bad id" refused "'0' is not a node id" "isrfs renew $T/authority 0"
must cp -a "$T/authority" "$T/copy"
check "an id of which there is no record" \
	grep -q 'warning.*no record of node 9' <(isrfs renew "$T/copy" 9 2>&1)
contents() { find "$T/authority" -type f -exec cksum {} + | sort; }
must touch "$T/authority/3"
before=$(contents)
check "a renewal that cannot finish" refused 'cannot create .*/3/' "isrfs renew $T/authority"
check "changes nothing" same "$(contents)" "$before"
must rm "$T/authority/3"

must chown nobody "$T/authority/2"
must isrfs renew "$T/authority" >"$T/said"
check "renew says what goes where" grep -qF "authority/3/{ca.pem,node.pem,node.key}  to node 3 at $(address 3)" "$T/said"
check "a key is private to its directory's owner" same "$(stat -c '%a %U' "$T/authority/2/node.key")" '600 nobody'

deliver 3 ca.pem node.pem node.key
hang_up 3
check "SIGHUP brings the expired node in, among old certificates" within 30 settled 3
partition p 1,2,3
writer "$T/2/p/f" w &
load=$!
must advances w

# rejects PATTERN: node 2 refuses what it is given, and goes on as it was.
rejects() { hang_up 2 && within 10 explained 2 "keeping the old certificate.*$1" && serves 2 "$T/old.pem"; }
deliver 2 node.pem
check "half a copy is refused" rejects 'node.pem does not match node.key'
must truncate -s 100 "$T/c/2/node.key"
check "so is a key cut short" rejects 'node.key does not hold'
must cp "$T/authority/1"/node.{pem,key} "$T/c/2/"
check "another node's pair" rejects 'node.pem belongs to another node'
deliver 2 node.pem node.key
must quietly backdate "$T/c/2/node.pem" '1 hour ago'
check "and one that has expired" rejects 'node.pem has expired'

for n in 1 2; do
	deliver $n ca.pem node.pem node.key
	hang_up $n
	check "node $n serves its new certificate" within 10 serves $n "$T/authority/$n/node.pem"
	check "and the others show its date" within 30 listed 3 $n "$T/authority/$n/node.pem"
done
check "healthy" quietly isrfs health "$T/1" --wait 30s
must advances w
touch "$T/stop" && wait $load
check "the writer saw no error" holds "$T/errors.w" ""
check "and lost nothing" intact "$T/3/p/f" w

stop 3
start 3
check "new links are made with the new certificates" quietly isrfs health "$T/3" --wait 30s

stop 3
must quietly isrfs node replace 3 "$T/authority" "$T/1" "$(address 4)"
must isrfs renew "$T/authority" >"$T/said"
check "a node that was added is renewed" grep -q "to node 4 at $(address 4)" "$T/said"
check "and not the one that it replaced" not grep 'to node 3' "$T/said"
check "not even when asked" refused 'node 3 has been removed' "isrfs renew $T/authority 3"
finish
