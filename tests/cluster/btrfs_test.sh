#!/bin/bash
# A full disk on btrfs, which counts bytes only once they are flushed, and overwrites nothing.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/file_system.sh"
on_file_system 300M btrfs
fills_to_the_reserve 1d
fills_to_the_reserve 0
survives_losing_every_block
led_throughout
finish
