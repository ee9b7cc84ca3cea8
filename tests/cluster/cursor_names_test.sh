#!/bin/bash
# A cursor follows its file's name, whoever rotates, and reports what is removed before its turn.
# shellcheck disable=SC2016
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2
A=$T/1/p B=$T/2/p C=$T/3/p
other="setpriv --reuid 100 --regid 100 --clear-groups"
stands() { grep -x "$2" "$1/.state/cursors"; }

# delivers FILE LINE...: the cursor named after FILE gives these lines, and reports nothing.
delivers() { same "$(timeout 30 isrfs consume "$1" --cursor "${1##*/}" 2>&1)" "$(lines "${@:2}")"; }

# loses FILE LINE...: the same, but it reports a loss, and only this once.
loses() {
	same "$(timeout 30 isrfs consume "$1" --cursor "${1##*/}" 2>"$T/said")" "$(lines "${@:2}")" &&
		grep -q 'rm took the records' "$T/said" && delivers "$1"
}

rotate() {
	lines "$1 {" "${@:2}" '}' >"$T/logrotate.conf"
	logrotate -f -s "$T/logrotate.state" "$T/logrotate.conf"
}

### logrotate, beside a follower

must append "$A/log" 0
isrfs consume "$C/log" --cursor log --follow >"$T/shipped" 2>"$T/reported" &
follower=$!
disown
must within 20 holds "$T/shipped" 0
day=0
for options in 'create compress delaycompress' 'nocreate compress' 'create compress' nocreate; do
	for _ in 1 2 3; do
		# shellcheck disable=SC2086
		must rotate "$A/log" 'rotate 2' $options
		must append "$B/log" $((++day))
		must within 20 holds "$T/shipped" "$(seq 0 $day)"
	done
	check "a follower gets each line once: $options" within 20 stands "$A" 'log [0-9]* 0'
done
check "and hears of no loss" holds "$T/reported" ''

must append "$A/draft" early
must append "$A/log" late
must within 20 grep -x late "$T/shipped"
must mv "$B/draft" "$B/log"
check "it returns for a file that is renamed onto the name" within 20 holds "$T/shipped" "$(seq 0 $day && lines late early)"

must append "$A/log" held
must within 20 grep -x held "$T/shipped"
stored() { grep -rqaF "$1" "$(data_dir 1)/partitions"; }
must stored held
must rm "$A/log"
check "it keeps no removed file on the disk" within 20 not stored held
must append "$A/log" again
check "and goes on with the next of that name" within 20 grep -x again "$T/shipped"
must kill "$follower"

### A consumer that comes now and then

must append "$A/f" a
must delivers "$A/f" a
must gives ok append 1 "$B/f"
must mv "$A/f" "$A/f.1"
must gives ok write 1 'b|'
check "the lag counts a renamed file" quietly stands "$C" 'f [0-9]* 1'
check "whose records come while the name is missing" delivers "$C/f" b
check "a missing name makes no cursor" refused 'none: No such file' "isrfs consume $A/none --cursor new"
check "the cursor is not the new name's" refused 'another file, f' "isrfs consume $A/f.1 --cursor f"
must append "$A/f" c
must gives ok write 1 'd|'
must append "$A/f" e
check "old and new files come in offset order" delivers "$B/f" c d e
must gives ok close 1
must mv "$A/f" "$A/f.2"
must ln -s "$A/f" "$T/f"
check "a link to a missing name works" delivers "$T/f"
must mv "$A/f.1" "$A/f"
check "a file that returns to the name brings nothing twice" delivers "$A/f"

must append "$A/next" one
must sh -c "env printf 'g\nh\ni\n' >>$A/f"
must append "$A/next" two
must not isrfs consume "$A/f" --cursor f -- grep -qv h 2>/dev/null
must mv "$A/f" "$A/f.1"
must mv "$A/next" "$A/f"
check "nor does a batch that was half consumed" delivers "$C/f" one h i two

must append "$A/unrelated" x
must rm "$A/unrelated" "$A/f.1" "$A/f.2"
check "removing what it has consumed, or never reads, is no loss" delivers "$C/f"
must append "$A/f" lost
must rm "$A/f"
check "removing the rest is reported" loses "$C/f"
must append "$A/f" replaced
must append "$A/next" kept
must mv "$A/next" "$A/f"
check "and so is replacing it" loses "$B/f" kept

for day in $(seq 70); do
	must mv "$A/f" "$A/f.1"
	must append "$A/f" "$day"
done
check "seventy rotations later it gets what is left" loses "$C/f" 69 70
must append "$A/.state/cursors" 'f start'
check "start is that of its oldest file" same "$(isrfs consume "$A/f" --cursor f)" "$(lines 69 70)"

### Permissions

must cp "$(command -v isrfs)" "$T/isrfs"
must append "$A/open" public
must same "$($other "$T/isrfs" consume "$A/open" --cursor user)" public
must mv "$A/open" "$A/open.1"
must sh -c "umask 077 && echo secret >>$A/open"
denied() { refused 'denied' "$other $T/isrfs consume $C/open --cursor user >$T/got" && holds "$T/got" ''; }
check "a cursor gives no file that its user may not read" denied
must mv "$A/open" "$A/open.2"
check "nor when the name is missing" denied
must append "$A/open" public
check "nor when a readable file has it" denied

### With isrfs's own rotation

partition r 1,2,3 rotate.bytes=1MiB
R=$T/1/r
rotated() { (($(compgen -G "$R/$1.2*" | wc -l) == $2)); }

# grow NAME COUNT: a line that fills the file, which is then rotated for the COUNTth time.
grow() { printf '%1048575s\n' "$1$2" >"$T/line" && cat "$T/line" >>"$R/$1" && within 20 rotated "$1" "$2"; }
words() { isrfs consume "$R/log" --cursor log 2>"$T/said" | tr -d " " | xargs; }
must touch "$R/log"
must delivers "$R/log"
must grow log 1
must grow log 2
must grow log 3
must mv "$R/log" "$R/old"
must grow old 1
must append "$R/log" new
files=("$R"/log.2*)
must rm "${files[1]}"
check "rotations and renames mix" same "$(words)" 'log1 log3 old1 new'
check "rm of a later rotated file is reported" grep -q 'from offset 1 up to 2' "$T/said"

must grow stranger 1
must grow stranger 2
must append "$R/stranger" live
files=("$R"/stranger.2*)
must mv "$R/stranger" "$R/log"
check "a file brings none of its earlier rotations" same "$(words)" live
must mv "${files[0]}" "$R/log"
check "and a rotated file only itself" same "$(words)" stranger1

must rm "$R"/*
check "a partition is removed with its cursors" rmdir "$R"
finish
