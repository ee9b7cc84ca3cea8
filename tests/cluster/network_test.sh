#!/bin/bash
# A leader is cut off from the network, under load; then every host is.
. "$(dirname "$0")/lib.sh"
on_hosts 3
cluster 3
partition p 1,2,3
partition brief 1,2,3 delivery.timeout.ms=1500
must append "$T/1/brief/f" before
writers=()
for n in 1 2 3; do
	writer "$T/$n/p/f" "w$n" &
	writers+=($!)
	must advances "w$n"
done

cut_off 1
check "the minority acknowledges nothing" refused 'timed out|read-only' "echo minority >>$T/1/brief/f"
check "the majority elects" within 30 grep -qx '[23]' "$T/2/p/.state/leader"
check "and takes lines" advances w3
check "and names" within 10 touch "$T/2/p/new"
must within 10 append "$T/2/brief/f" majority
check "the minority serves what it holds" timeout 20 cp "$T/1/p/f" "$T/seen"
check "but not its own uncommitted line" holds "$T/1/brief/f" before
check "it lists, and shows its state" quietly timeout 30 sh -c "ls -l $T/1/p && df $T/1 && cat $T/1/p/.state/*"
check "the others see it down" within 10 grep -qiE '^ *1\s.*\<down\>' "$T/2/.cluster/nodes"

reconnect 1
for name in p brief; do check "it rejoins $name" within 40 in_sync $name 1,2,3; done
check "its writer carries on" advances w1
check "it has the new name" test -e "$T/1/p/new"
check "and the majority's line" grep -qxE 'before majority( minority)?' <(paste -sd' ' "$T/1/brief/f")

for n in 1 2 3; do cut_off $n; done
for n in 1 2 3; do check "alone, node $n has no controller" within 30 holds "$T/$n/.cluster/controller" none; done
for n in 1 2 3; do reconnect $n; done
for n in 1 2 3; do check "together again, writer $n carries on" advances "w$n"; done
check "and the ISR is whole" within 40 in_sync p 1,2,3

touch "$T/stop" && wait "${writers[@]}"
for n in 1 2 3; do check "writer $n lost nothing" intact "$T/1/p/f" "w$n"; done
for n in 2 3; do check "writer $n saw only pauses" holds "$T/errors.w$n" ""; done
check "what the minority read was true" prefix "$T/seen" "$T/2/p/f"
for n in 2 3; do check "replica $n agrees" cmp "$T/1/p/f" "$T/$n/p/f"; done
finish
