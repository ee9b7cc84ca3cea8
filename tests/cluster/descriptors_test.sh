#!/bin/bash
# The logs get the descriptors that the links to the real members do not need.
. "$(dirname "$0")/lib.sh"
ulimit -n 256
cluster 1
partition p 1 flush.ms=1d # A log that is flushed closes its descriptors.

held() { find "/proc/${pid[1]}/fd" -lname '*/partitions/*' 2>/dev/null | wc -l; }
holds_open() { same "$(held)" "$1"; }
use_files() { for i in $(seq 130); do echo line >>"$T/1/p/$i" || return; done; }

must use_files
alone=111 # Less 64 for the process, 73 for accepting connections, and 8 for each member.
check "a node alone leaves most to its logs" within 20 holds_open $alone
must quietly isrfs node add "$T/c" "$(address 2)" "$T/1"
check "a new member takes its share at once" within 20 holds_open $((alone - 8))
must quietly timeout 60 isrfs node remove 2 "$T/1"
must use_files
check "and gives it back" within 20 holds_open $alone
finish
