#!/bin/bash
# What files and directories do under everyday tools, seen from other hosts and as other users.
. "$(dirname "$0")/lib.sh"
cluster 3
must mkdir "$T/1/p" "$T/1/q" "$T/local"
A=$T/1/p B=$T/2/p C=$T/3/p
shows() { same "$(stat -c "$1" "$2")" "$3"; }
no() { refused 'not permitted' "$1"; }

### Bytes that are written stay

must append "$A/f" one two
check "> works on a new file" bash -c "echo new > $A/new"
must touch "$A/empty"
check "and on an empty one" bash -c "echo filled > $B/empty"
check "but not on any other" no "echo x > $B/f"
check "which is explained, with a remedy" explained 2 'p/f.EPERM.*O_TRUNC.*>>'
bash -c 'echo started >&2; echo x >/dev/stderr' 2>>"$A/script.log"
check "nor does >/dev/stderr" grep -q 'stderr.*not permitted' "$B/script.log"
check "no truncating" no "truncate -s 2 $A/f"
check "no growing" no "truncate -s 100 $A/f"
check "truncating to the same size changes nothing, and works" truncate -s 8 "$A/f"
check "no overwriting" no "echo x | dd of=$A/f conv=notrunc"
check "not even of a piece that is kept back" same "$(file_call rewind "$A/rewound")" EPERM
check "no holes" no "echo x | dd of=$A/f conv=notrunc bs=1 seek=100"
check "no preallocating" no "fallocate -l 1M $A/f"
check "no punching" no "fallocate --punch-hole -l 4 $A/f"
check "no exchanging" same "$(file_call exchange "$A/new" "$A/f")" EPERM
check "no shared mapping" same "$(file_call map "$A/f")" ENODEV
check "the file is as it was" holds "$C/f" "$(lines one two)"
check "a write at the end needs no O_APPEND" \
	bash -c "echo three | dd of=$B/f conv=notrunc bs=8 seek=1 status=none"
check "and appends" holds "$C/f" "$(lines one two three)"

### Lines are whole

must mkdir "$T/1/records"
R=$T/1/records
records() { within 10 holds "$R/.state/leo" "$1"; }
{ printf 'a: ' && /bin/echo b; } >>"$R/f"
check "two processes make one line on one descriptor" records 1
must same "$(file_call fork "$R/f")" ok
check "a child's close cuts no line" records 2
must gives ok append 1 "$R/f"
must gives ok write 1 'half '
must append "$T/2/records/f" other
check "an unfinished line is hidden" holds "$R/f" "$(lines 'a: b' ab other)"
must gives ok write 1 'a line|rest'
check "until its newline comes" holds "$R/f" "$(lines 'a: b' ab other 'half a line')"
must gives ok fsync 1
check "or a sync" same "$(tail -c 4 "$T/2/records/f")" rest
must gives ok write 1 timed
must touch -d @1000 "$R/f"
check "or a change of time" same "$(tail -c 5 "$T/2/records/f")" timed
check "which then stands" shows %Y "$T/2/records/f" 1000
must gives ok write 1 closed
must gives ok close 1
check "or close" same "$(tail -c 6 "$T/2/records/f")" closed
check "an append moves the time on" test "$(stat -c %Y "$T/3/records/f")" -gt 1000
must append "$R/.state/config" framing=write
must gives ok append 1 "$R/g"
must gives ok write 1 'no newline'
check "framing=write keeps nothing back" holds "$T/2/records/g" 'no newline'
must gives ok close 1

### Tools

L=$T/local
{ head -c 3000000 /dev/urandom && printf 'no newline'; } >"$L/data"
chmod 640 "$L/data" && chown 11:12 "$L/data" && touch -d @1234567890.5 "$L/data"
like_local() { cmp "$L/data" "$1" && shows '%a %u %g %.1Y' "$1" '640 11 12 1234567890.5'; }
must cp -p "$L/data" "$A/copied"
check "cp -p keeps bytes, mode, owner and time" like_local "$B/copied"
must cp -p "$A/copied" "$B/again"
check "also from mount to mount" like_local "$C/again"
must tar -C "$L" --format=posix --numeric-owner -cf "$T/data.tar" data
must tar -C "$A" -xf "$T/data.tar"
check "tar -x" like_local "$B/data"
must rsync -a "$L/data" "$A/synced"
check "rsync" like_local "$B/synced"
seq 1000 >>"$L/data"
must rsync -a --append "$L/data" "$B/synced"
check "rsync --append" cmp "$L/data" "$C/synced"
must gzip "$A/synced"
check "gzip" cmp "$L/data" <(zcat "$B/synced.gz")
check "du is true" same "$(du -k "$B/copied" | cut -f1)" 2930
check "df shows the node's disk" same "$(stat -fc '%b %S' "$A")" "$(stat -fc '%b %S' "$(data_dir 1)")"
check "runtimes are told to keep small buffers" shows %o "$A/f" 65536
lines '#!/bin/sh' 'echo ran' >"$A/program" && chmod +x "$A/program"
check "a script runs" same "$("$B/program")" ran
must cp /bin/echo "$A/echo"
check "so does a binary" same "$("$B/echo" ran)" ran

### Names

inode=$(stat -c %i "$A/f")
check "an inode number is the same everywhere" shows %i "$C/f" "$inode"
must gives ok append 1 "$B/f"
must mv "$A/f" "$A/moved"
check "mv is seen at once" not test -e "$B/f"
check "keeps the inode" shows %i "$B/moved" "$inode"
must gives ok write 1 'four|'
check "and is followed by descriptors" holds "$C/moved" "$(lines one two three four)"
exec 7<"$C/moved"
must rm "$A/moved"
check "rm is seen at once" not test -e "$C/moved"
check "fstat works on a removed file" same "$(stat -c '%s %h' - <&7)" '19 0'
check "and so does read" same "$(cat <&7)" "$(lines one two three four)"
exec 7<&-
check "but an append is stale" gives ESTALE write 1 'five|'
quietly gives ok close 1 >/dev/null
must touch "$A/moved"
check "an inode number is not used again" not quietly shows %i "$A/moved" "$inode" >/dev/null

must mv "$A/new" "$T/1/q/"
check "mv between partitions has to copy" explained 1 'p/new.EXDEV'
check "and does" holds "$T/2/q/new" new
check "no hard links" no "ln $A/empty $A/link"
check "no symbolic links" no "ln -s empty $A/link"
check "no pipes" no "mkfifo $A/pipe"
check "no subdirectories" no "mkdir $A/directory"
check "no files at the top" no "touch $T/1/file"
check "not by mv either" no "mv $A/empty $T/1/"
check "no renaming a partition" no "mv $T/1/q $T/1/r"

odd=$'a b\n\t\xff\\*' long=$(printf '%0255d' 0)
must append "$A/$odd" odd
check "a name is any bytes" holds "$B/$odd" odd
check "up to 255" append "$A/$long" long
check "and no more" refused 'too long' "touch $A/${long}x"
check "but not a virtual directory's" refused 'is a directory' "echo x >>$A/.follow"
check "a partition's name is up to 249 bytes" mkdir "$T/1/${long:6}"
for name in "${long:5}" .hidden 'a b'; do
	check "and not '${name:0:9}'" refused invalid "mkdir '$T/1/$name'"
done

must append "$T/1/q/.state/config" delete.enable=false
check "delete.enable=false stops rm" no "rm $T/2/q/new"
check "and mv" no "mv $T/2/q/new $T/2/q/old"
must append "$T/1/q/.state/config" delete.enable=true
check "rmdir leaves a partition that has files" refused 'not empty' "rmdir $T/2/q"
check "rm -r removes it" rm -r "$T/2/q"
check "for hosts that have used it, too" refused 'no such file' "ls $T/1/q"
must test -d "$T/3/records"
must rm -r "$T/1/records"
must mkdir "$T/1/records"
check "a partition that is made again is the new one everywhere" append "$T/3/records/f" again
check "and holds only what is new" holds "$T/2/records/f" again

### Listings

must mkdir "$T/1/many"
# Long names make the listing take several requests.
seq -f "$T/1/many/${long:20}%03g" 600 | xargs -P 4 -n 150 tee -a >/dev/null
mkfifo "$T/go"
file_call list "$T/2/many" <"$T/go" >"$T/listed" &
lister=$!
exec 7>"$T/go"
must within 10 test -s "$T/listed"
must rm "$T/1/many/"*[0-4]0
for file in "$T/1/many/"*55; do must mv "$file" "$file.moved"; done
exec 7>&-
wait $lister
check "a listing under change has each file that stayed, once" \
	same "$(sed 's/\.moved$//' "$T/listed" | grep '^0' | grep -v '[0-4]0$' | sort | cksum)" \
	"$(seq -f "${long:20}%03g" 600 | grep -v '[0-4]0$' | cksum)"
check "a new listing is exact" same "$(find "$T/3/many" -type f | wc -l)" 570

### Hosts that create the same name at once

must mkdir -m 777 "$T/1/race"
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
race() {
	local n racers=()
	for n in 1 2 3; do
		as "$((100 + n * $1))" bash -c "for i in {1..20}; do $2$T/$n/race/$3.\$i; done" 2>"$T/race.$n" &
		racers+=($!)
	done
	wait "${racers[@]}"
	cat "$T/1/race/$3".* | wc -l
}
check "all append to one file" same "$(race 0 'echo x >> ' same)" 60
check "also as different users" same "$(race 1 'umask 0; echo x >> ' open)" 60
check "unless the winner's mode forbids it" same "$(race 1 'echo x >> ' private)" 20
check "and the losers are told so" same "$(cat "$T"/race.? | grep -c 'Permission denied')" 40
check "under O_EXCL one wins" same "$(race 0 'echo x | dd status=none conv=excl of=' exclusive)" 20

### Modes and owners

other="setpriv --reuid 100 --regid 100 --clear-groups"
denied() { refused 'permission denied' "$other sh -c '$1'"; }
check "others may read what the mode allows" same "$(as 100 cat "$B/empty")" filled
check "but not append" denied "echo x >> $B/empty"
check "nor create" denied "touch $B/theirs"
check "nor remove" denied "rm -f $B/empty"
check "nor make a partition" denied "mkdir $T/2/theirs"
check "nor change a mode" no "$other chmod 666 $B/empty"
must chmod 600 "$A/empty"
check "a new mode holds on other hosts at once" denied "cat $B/empty"
must chown 100 "$A/empty"
check "so does a new owner" as 100 bash -c "echo mine >> $B/empty"
must chmod 700 "$A"
check "and a partition's mode" denied "cat $B/empty"
must chown :77 "$T/1"
must chmod 3777 "$T/1"
must as 100 mkdir "$T/2/theirs"
must as 100 touch "$T/3/theirs/f"
check "a set-group-id directory hands on its group and bit" shows '%u %g %a' "$T/1/theirs" '100 77 2755'
check "and its group to files" shows '%u %g %a' "$T/1/theirs/f" '100 77 644'
check "the sticky bit protects partitions" no "$other rmdir $T/2/many"
must chmod 4777 "$T/1/race/open.1"
must as 100 bash -c "echo x >> $T/2/race/open.1"
check "a user's write clears the set-user-id bit" shows %a "$T/3/race/open.1" 777
must touch -d '1960-01-01 00:00:00.25 UTC' "$A/moved"
check "a time before 1970" same "$(TZ=UTC stat -c %y "$B/moved")" '1960-01-01 00:00:00.250000000 +0000'

listing() { (cd "$1" && stat -c '%n %i %a %u %g %s %.9Y' . p theirs p/copied p/empty); }
before=$(listing "$T/1")
stop 1
start 1
check "all of this survives a restart" same "$(listing "$T/1")" "$before"
check "and is the same on every mount" same "$(listing "$T/2")" "$before"
finish
