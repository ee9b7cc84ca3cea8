#!/bin/bash
# Five nodes vote and the sixth stands by; two of the voters may fail.
. "$(dirname "$0")/lib.sh"
cluster 6
must quietly isrfs create "$T/6/topic" --partitions 6
check "a topic's leaders are spread" same "$(sort "$T"/6/topic-*/.state/leader | paste -sd,)" 1,2,3,4,5,6
check "and so are its replicas" same "$(cat "$T"/6/topic-*/.state/ar | tr , '\n' | sort | uniq -c | grep -c '^ *3 ')" 6
partition wide 1,2,3,4,5,6 min.insync.replicas=3
for n in {1..6}; do must append "$T/$n/wide/f" "from $n" && must append "$T/$n/topic-0/f" "from $n"; done
for n in {1..6}; do check "mount $n reads every host's line" cmp "$T/$n/topic-0/f" <(seq -f 'from %.0f' 6); done

writer "$T/6/wide/f" w &
load=$!
must advances w
first=$(<"$T/6/.cluster/controller")
second=$((first == 1 ? 2 : 1))
crash "$first"
crash "$second"
check "appends survive the controller and one more voter" advances w
check "so do changes of names" within 30 touch "$T/6/wide/new"
check "the stand-by does not become the controller" within 10 grep -qx '[1-5]' "$T/6/.cluster/controller"
start "$first" "$second"
check "both rejoin" within 40 in_sync wide 1,2,3,4,5,6
touch "$T/stop" && wait $load
check "the writer saw no error" holds "$T/errors.w" ""
check "and lost nothing" intact "$T/$first/wide/f" w
finish
