#!/bin/bash
# Writes without O_APPEND, and where a seek to the end leads them.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
partition queue 1,2,3 acks=close

# scene FILE CODE: Python, in which `mine` is FILE on node 2 without O_APPEND, and theirs() appends
# to it on node 3. It begins with "old\n". put() gives the count or the name of the errno.
scene() {
	append "$T/1/$1" old
	python3 -c "import errno, os, sys
mine, other = os.open(sys.argv[1], os.O_RDWR), os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)
def theirs(text): os.write(other, text); os.fsync(other)
def end(fd=mine): return os.lseek(fd, 0, os.SEEK_END)
def put(text, at):
    try: return os.pwrite(mine, text, at)
    except OSError as error: return errno.errorcode[error.errno]
$2" "$T/2/$1" "$T/3/$1"
}

check "a write at the size of its open lands after another host's" \
	same "$(scene p/late 'theirs(b"theirs\n"); print(put(b"a\n", 4), put(b"b\n", 6))')" '2 2'
check "at the end" holds "$T/1/p/late" "$(lines old theirs a b)"
check "so does one at a later size, seen here or not" same "$(scene p/later '
theirs(b"no newline"); seen = os.fstat(mine).st_size; theirs(b"\n"); theirs(b"x\n"); theirs(b"y\n")
print(put(b"a\n", seen), put(b"b\n", seen + 3))')" '2 2'
check "but none before its open, within a line, or past the end" same "$(scene p/refused '
theirs(b"theirs\n"); print(put(b"a\n", 0), put(b"a\n", 6), put(b"a\n", 12))')" 'EPERM EPERM EPERM'
check "nor before the end of its own last write, though the file had that size" same "$(scene p/again '
print(put(b"a\n", 4), put(b"b\n", 4), put(b"piece", 6), put(b"c\n", 6))')" '2 EPERM 5 EPERM'

check "a seek counts the descriptor's kept-back bytes, and no one else's does" same "$(scene p/kept '
put(b"abc", 4); print(end(), os.fstat(mine).st_size, end(os.open(sys.argv[1], os.O_RDWR)))
theirs(b"theirs\n"); print(end(), put(b"\n", end()))' | xargs)" '7 4 4 14 1'
check "and the line is whole" holds "$T/1/p/kept" "$(lines old theirs abc)"
check "a lookup, which may race with that seek, gives the kernel the same size" same "$(scene p/raced '
put(b"abc", 4); theirs(b"theirs\n"); os.fstat(mine)
os.system("stat --cached=always --format=%s " + sys.argv[1])')" 14

watch() { until [[ -e $T/stop ]]; do stat "$T/2/queue/f" "$T/2/queue/f"{,,,,,,,} >/dev/null 2>&1; done; }
watch &
check "it counts its queued lines too, while others stat the file" same "$(scene queue/f '
print(all(end() == 4 + 6 * i and put(b"%05d\n" % i, end()) == 6 for i in range(1000)))')" True
check "and all are there" cmp "$T/1/queue/f" <(echo old && seq -f %05g 0 999)
check "it is not refused while another process here appends" same "$(scene queue/f '
if os.fork():
    print(all(put(b"%05d\n" % i, end()) == 6 for i in range(1000))); os.wait()
else:
    mine = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
    for i in range(1000): os.write(mine, b"other\n")')" True
touch "$T/stop"
finish
