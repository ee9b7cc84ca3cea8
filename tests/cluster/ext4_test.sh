#!/bin/bash
# A disk that runs out of blocks or of inodes, on ext4.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/file_system.sh"
on_file_system 200M ext4 -m 0 -b 4096 -N 256
fills_to_the_reserve 0
survives_losing_every_block

small_files() { for i in $(seq 300); do append "$T/1/p/small.$i" line || return; done; }
must not small_files 2>"$T/error"
check "too few inodes are ENOSPC" grep -q 'No space' "$T/error"
check "health and the metrics say so" within 10 full_for 'out of inodes'
check "and the errors" explained 1 'out of inodes'
touch "$D"/hog.{1..100} 2>/dev/null
must same "$(df --output=iavail "$D" | tail -n 1 | tr -d ' ')" 0
check "rm needs no inode" rm "$T"/1/p/small.*
check "and frees some" within 20 append "$T/1/p/new" line
led_throughout

stop 1
start 1
check "a start takes the removals for no damage" quietly isrfs health "$T/1" --wait 30s
finish
