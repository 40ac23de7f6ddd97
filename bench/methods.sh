#!/usr/bin/env bash
# Every one-step method on one network and a single prior.
# Usage: methods.sh [DATA_FOLDER] [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_set fire earth/fire.csv --manifold sphere
add_rna
sets+=(swiss-roll clusters)

cases=()
for method in meanflow meanflow-mt imf imf-full eulerian lagrangian semigroup alpha-flow consistency; do
    cases+=(--case $method)
done
cases+=(--case 'meanflow, matched: --method meanflow --matching 0.2' --case 'lagrangian, matched: --matching 0.2')
exec meanflow compare "${sets[@]}" "${cases[@]}" --out results/methods --train '--prior fitted --steps 3000' \
    --eval '--draws 20' --metrics 'mmd fine,classifier,training seconds' "$@"
