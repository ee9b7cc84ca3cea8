#!/bin/bash
# Only this cluster's nodes get in, and nonsense from one of them harms nothing.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
must append "$T/1/p/f" before
must quietly isrfs init "$T/other" "$(address 1)" "$(address 2)"

# talk NODE [OPTION]...: sends its input, and prints the answer. Succeeds if the node hangs up.
talk() {
	timeout 20 openssl s_client -quiet -connect "$(address "$1")" "${@:2}"
	(($? != 124))
}
talk_as() { talk "$2" -cert "$1/node.pem" -key "$1/node.key"; }
alerts() { "${@:2}" </dev/null 2>&1 | grep -q "alert $1"; }

check "no certificate" alerts 'certificate required' talk 1
check "is explained" explained 1 'no certificate'
check "another cluster's certificate" alerts 'unknown ca' talk_as "$T/other/2" 1
check "is explained" explained 1 "not this cluster's"
check "the node's own certificate" alerts 'bad certificate' talk_as "$T/c/1" 1
check "TLS 1.2" alerts 'protocol version' talk 1 -tls1_2 -cert "$T/c/2/node.pem" -key "$T/c/2/node.key"
head -c 100000 /dev/urandom 2>/dev/null >"/dev/tcp/$(address 1 | tr : /)"
check "plain noise is explained" explained 1 'does not speak TLS 1.3'
check "every key is private" same "$(grep -rlZ 'PRIVATE KEY' "$T/c" | xargs -0 stat -c %a | uniq -c | xargs)" "4 600"

# Frames, in hexadecimal and little-endian: see replication/net/framing.h.
bytes() { tr -d ' ' <<<"${*^^}" | basenc --base16 --decode; }
frame() { printf '%02x000000%s' $((${#1} / 2)) "$1"; }
# hello VERSION LANE, from a new instance of node 3.
hello() { frame "$1$2$(printf %016x $SRANDOM)0100000000000000$storage"; }
hangs_up_on() { bytes "$@" | talk_as "$T/c/3" 1 >/dev/null 2>&1; }

# A node answers a hello of an unknown version with its own, whose end describes its storage.
storage=$(bytes "$(frame 6300)" | talk_as "$T/c/1" 3 2>/dev/null | od -An -v -tx1 -j 23 | tr -d ' \n')
check "an unknown version is refused by name" explained 3 'version 99'
stop 3

check "a peer's frame of 4 GiB" hangs_up_on ffffffff
check "is explained" explained 1 'malformed frame: 4294967295'
check "a short hello" hangs_up_on "$(frame 020000)"
check "a lane that does not exist" hangs_up_on "$(hello 0200 07)"
check "is explained" explained 1 'node 3.*malformed hello'
for lane in 00 01; do
	check "lane $lane: a message too long" hangs_up_on "$(hello 0200 $lane)" ffffff7f
	check "lane $lane: an empty message" hangs_up_on "$(hello 0200 $lane)" "$(frame '')"
	check "lane $lane: a message of nonsense" hangs_up_on "$(hello 0200 $lane)" "$(frame "$(printf 'ee%.0s' {1..64})")"
	check "lane $lane: a message cut short" hangs_up_on "$(hello 0200 $lane)" "$(frame 060000)"
done
check "they are explained" explained 1 'node 3.*malformed message'

check "the node carries on" append "$T/1/p/f" after
start 3
check "the real peer gets in again" within 30 in_sync p 1,2,3
check "and no data has changed" holds "$T/3/p/f" "$(lines before after)"
finish
