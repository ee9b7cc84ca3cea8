#!/bin/bash
# A full disk on XFS, which counts as used what it has set aside for growing files.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/file_system.sh"
on_file_system 320M xfs
fills_to_the_reserve 0
fills_to_the_reserve 1d
survives_losing_every_block
led_throughout
finish
