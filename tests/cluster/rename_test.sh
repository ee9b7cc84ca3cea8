#!/bin/bash
# A rename replaces a file where rm could remove it, in one step on every host.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2
A=$T/1/p B=$T/2/p C=$T/3/p
stored() { grep -rqaF "$1" "$(data_dir 2)/partitions"; }

must append "$A/f" replaced-bytes
must append "$A/new" new
must gives ok append 1 "$C/f"
in_background stream cat "$B/.follow/start/f" >"$T/streamed"
must within 20 holds "$T/streamed" replaced-bytes
exec 7<"$A/f"
must flock 7
check "mv replaces a file" mv "$A/new" "$A/f"
check "on every host" same "$(ls "$C") $(<"$C/f")" 'f new'
check "a reader keeps the old one" same "$(stat -c '%s %h %a' - <&7) $(cat <&7)" '15 0 644 replaced-bytes'
check "and its lock is not the new one's" flock -n "$B/f" true
check "a writer is stale" gives ESTALE write 1 'more|'
quietly gives ok close 1 >/dev/null
check "and so is a stream" within 20 ended stream 1
exec 7<&-
check "its space is freed" within 20 not stored replaced-bytes

flip_flop() { for i in $(seq 100); do append "$A/new" "$i" && mv "$A/new" "$A/f" || return; done; }
in_background renames flip_flop
while waiting renames; do [[ $(ls "$B") == f* ]] || echo missing; done >"$T/looks"
check "the name is never missing" holds "$T/looks" ''
check "and has the last file" holds "$C/f" 100

# mv -n uses RENAME_NOREPLACE. Both hosts' kernels may find the name free.
races() {
	local i first
	for i in $(seq 20); do
		append "$A/a$i" a && append "$A/b$i" b || return
		mv -n "$A/a$i" "$A/won$i" 2>/dev/null &
		first=$!
		mv -n "$B/b$i" "$B/won$i" 2>/dev/null
		wait "$first"
		same "$(cat "$C/a$i" "$C/b$i" "$C/won$i" 2>/dev/null | sort | xargs)" 'a b' || return
	done
}
check "RENAME_NOREPLACE replaces nothing, in a race between hosts" races

partition r 1,2 rotate.bytes=100
R=$T/1/r
rotated() { compgen -G "$R/$1.2*"; }
for name in own ended onto-other; do
	must append "$R/$name" "$(printf '%0100d' 0)"
	must within 20 rotated "$name"
done
must append "$R/.state/config" rotate.bytes=1000000
must touch "$R/other"
must rm "$R/ended"
for pair in own:own ended:ended onto-other:other; do
	from=$(rotated "${pair%:*}") to=${pair#*:}
	check "$pair: a rotated file is not renamed to a name that would take no appends" \
		refused 'cross-device' "perl -e 'rename \$ARGV[0], \$ARGV[1] or die \$!' $from $R/$to"
	check "but mv copies it" mv "$from" "$R/$to"
	must append "$T/3/r/$to" again
	check "and appends follow its lines" holds "$R/$to" "$(printf '%0100d\nagain' 0)"
done

other=(setpriv --reuid 100 --regid 100 --clear-groups)
must chmod 1777 "$A"
must "${other[@]}" sh -c "echo mine >$B/mine && echo also >$B/also"
check "a sticky directory protects another user's file" refused 'not permitted' "${other[*]} mv -f $B/mine $B/f"
check "but not one's own" "${other[@]}" mv "$B/mine" "$B/also"
must append "$A/.state/config" delete.enable=false
check "delete.enable=false protects every file" refused 'not permitted' "mv $A/also $A/f"
check "which is as it was" holds "$C/f" 100
finish
