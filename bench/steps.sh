#!/usr/bin/env bash
# Flow matching against one-step methods, by network calls and by sampling time.
# Usage: steps.sh [DATA_FOLDER] [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_set fire earth/fire.csv --manifold sphere
add_rna
add_rotations_and_poses
[[ -n $folder ]] || sets=(spiral checkerboard knot swiss-roll)

exec meanflow compare "${sets[@]}" --out results/steps --case fm \
    --case meanflow --case lagrangian --case 'matched: --matching 0.2' \
    --train '--prior fitted --steps 8000' --nfe 1,2,4,16,64 --eval '--draws 10' \
    --metrics 'mmd fine,microseconds per row,steps,training seconds' "$@"
