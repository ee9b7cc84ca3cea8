#!/bin/bash
# Everyday programs, used on a mount as they are on a disk. docs/guide/programs.md has the table.
. "$(dirname "$0")/lib.sh"
cluster 2
partition p 1,2
A=$T/1/p B=$T/2/p
export HOME=$T

for shell in bash dash; do
	check "$shell appends" $shell -c "echo one >$A/$shell && exec 3>>$A/$shell && echo two >&3"
	check "$shell joins a line from two processes" $shell -c "{ printf 'a: '; /bin/echo b; } >>$B/$shell"
	check "$shell reads" same "$($shell -c "while read -r l; do echo \$l; done <$B/$shell")" "$(lines one two 'a: b')"
	check "$shell cannot overwrite" refused 'not permitted' "$shell -c 'echo x >$A/$shell'"
done

check "tee makes a file" quietly tee "$A/tee" <<<one
check "tee -a appends" quietly tee -a "$B/tee" <<<two
check "tee cannot overwrite" refused 'not permitted' "echo x | tee $A/tee"
check "and leaves the file as it was" holds "$A/tee" "$(lines one two)"

must append "$A/tail" old
tail -f -s 0.05 "$B/tail" >"$T/by-descriptor" 2>/dev/null &
followers=($!)
tail -F -s 0.05 "$B/tail" >"$T/by-name" 2>/dev/null &
followers+=($!)
for way in descriptor name; do must within 30 holds "$T/by-$way" old; done
must append "$A/tail" remote
check "tail -F shows a remote append" within 30 holds "$T/by-name" "$(lines old remote)"
must mv "$A/tail" "$A/tail.1"
must append "$A/tail" fresh
check "and moves on to a new file" within 30 holds "$T/by-name" "$(lines old remote fresh)"
must append "$A/tail.1" renamed
check "tail -f follows through a rename" within 30 holds "$T/by-descriptor" "$(lines old remote renamed)"
must rm "$A/tail.1" "$A/tail"
must append "$A/tail" again
check "tail -F outlasts a removal" within 30 grep -x again "$T/by-name"
kill "${followers[@]}"

must mkfifo "$T/keys"
TERM=xterm script -qfec "exec less -K +F $B/tail" "$T/screen" <>"$T/keys" >/dev/null &
pager=$!
check "less shows a file" within 30 grep -a again "$T/screen"
must append "$A/tail" arrived
check "less +F shows a remote append" within 30 grep -a arrived "$T/screen"
printf '\3' >"$T/keys"
check "and ends on Ctrl-C" within 30 gone "$pager"

check "flock excludes another host" same "$(flock "$A/lock" flock -n -E 9 "$B/lock" true; echo $?)" 9
check "flock -s admits one" flock -s -w 30 "$A/lock" flock -sn "$B/lock" true

partition q 1,2
partition copy 1,2
Q=$T/1/q
seq 50000 >"$Q/numbers" && printf 'no newline' >"$Q/odd name" && : >"$Q/empty"
must chmod 640 "$Q/numbers"
must chown 65534:65534 "$Q/empty"
must touch -d '2001-02-03 04:05:06' "$Q"/*
listing() { (cd "$1" && stat -c '%n %s %a %u %g %Y' -- * && cksum -- *); }
alike() { same "$(listing "$1")" "$(listing "$Q")"; }

# copies COMMAND...: it fills the partition `copy` with what q holds.
copies() { "$@" && alike "$T/1/copy" && rm "$T"/1/copy/*; }

check "grep -r sees only data" same "$(grep -rl . "$T/2/q" | sort)" "$(lines "$T/2/q/"{numbers,'odd name'})"
check "grep -r reads a whole mount" quietly grep -r 49999 "$T/2"
check "find lists files" same "$(find "$T/2/q" -type f -size +0 ! -newermt 2002-01-01 | wc -l)" 2
check "find walks a whole mount" quietly find "$T/2" -ls
check "du counts the bytes" same "$(du -cb "$T"/2/q/* | tail -n 1 | cut -f 1)" $(($(seq 50000 | wc -c) + 10))
check "du walks a whole mount" quietly du -s "$T/2"

check "tar -c" tar -C "$T/2" -cf "$T/q.tar" q
check "tar -x" copies tar -C "$T/2/copy" --strip-components 1 -xf "$T/q.tar"
check "tar -c onto the mount" tar -C "$Q" -czf "$B/q.tgz" .
check "and tar -x from it" copies tar -C "$T/2/copy" -xzf "$A/q.tgz"
check "tar of a whole mount" tar -C "$T/2" --exclude ./.cluster -cf "$T/all.tar" .
must tar -C "$Q" -cf "$B/q.tar" empty
check "tar -r cannot overwrite the archive's end" refused 'not permitted' "tar -C $Q -rf $B/q.tar numbers"

check "cp -a from the mount" cp -a "$T/2/q" "$T/q"
check "keeps everything" alike "$T/q"
check "cp -a onto it" copies cp -a "$T/q/." "$T/2/copy"
check "cp -a makes a partition" cp -a "$T/q" "$T/2/made"
check "with everything" alike "$T/1/made"
check "cp cannot overwrite" refused 'not permitted' "cp $T/q.tar $Q/numbers"
truncate -s 1M "$T/sparse" && echo end >>"$T/sparse"
check "cp cannot leave a hole" refused 'not permitted' "cp $T/sparse $B/holes"
check "cp --sparse=never copies it" cp --sparse=never "$T/sparse" "$B/sparse"
check "whole" cmp "$T/sparse" "$A/sparse"

check "rsync -a onto the mount" copies rsync -a "$T/q/" "$T/2/copy"
check "rsync -a from it" rsync -a "$T/2/q/" "$T/backup"
check "keeps everything" alike "$T/backup"
seq 50001 60000 >>"$T/backup/numbers"
check "rsync replaces a file" rsync -a "$T/backup/" "$T/2/made"
check "with the new bytes" cmp "$T/backup/numbers" "$T/1/made/numbers"
check "and leaves nothing behind" same "$(ls -A "$T/1/made")" "$(ls -A "$Q")"
seq 60001 70000 >>"$T/backup/numbers"
check "rsync --append extends one" rsync -a --append "$T/backup/" "$T/2/made"
check "to the same bytes" cmp "$T/backup/numbers" "$T/1/made/numbers"

check "gzip" gzip "$T/2/made/numbers"
check "zcat on another host" cmp <(zcat "$T/1/made/numbers.gz") "$T/backup/numbers"
check "gunzip" gunzip "$T/1/made/numbers.gz"
check "gives the file back, with its time" same "$(listing "$T/2/made")" "$(listing "$T/backup")"

# edit FILE COMMAND...: without a swap file. What vim says is in $T/screen.
edit() {
	lines "${@:2}" 'qa!' | timeout 60 vim -n -N -u NONE -i NONE -es -V1 --cmd 'set backupskip=' "$1" \
		>"$T/screen" 2>&1
}

partition notes 1,2
N=$T/2/notes
check "vim writes a new file" edit "$N/f" a one . w
check "its :w >> appends" edit "$N/f" a two . '.w >>'
check "those lines" holds "$T/1/notes/f" "$(lines one two)"
inode=$(stat -c %i "$N/f")
check "its :w saves an edit" edit "$N/f" 1d w
check "with the new text" holds "$T/1/notes/f" two
check "in another file of that name" test "$(stat -c %i "$N/f")" != "$inode"
edit "$N/f" 'set directory=. updatecount=200' a three . preserve
check "a swap file there fails" grep -q E297 "$T/screen"
check "under backupcopy=yes :w fails" not edit "$N/f" 'set backupcopy=yes' s/two/other/ w
check "sed -i replaces a file" sed -i s/two/too/ "$N/f"
must append "$N/.state/config" delete.enable=false
check "but not under delete.enable=false" refused 'not permitted' "sed -i s/too/other/ $N/f"
check "nor can :w" not edit "$N/f" s/too/other/ w
check "those left the file as it was" holds "$T/1/notes/f" too
check "vim edits settings" edit "$N/.state/config" %s/^acks=all/acks=1/ w
check "which take effect" grep -qx acks=1 "$T/1/notes/.state/config"
finish
