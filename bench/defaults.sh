#!/usr/bin/env bash
# One step under the default settings, on every real table, with three seeds.
# Usage: defaults.sh DATA_FOLDER [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_earth
add_rna
add_set top500 torsions/protein_top500_general.csv --manifold torus
add_set top100 torsions/protein_top100.tsv --manifold torus
add_rotations_and_poses
add_set shelves poses/grasps_shelves.csv --manifold se3
add_set tum poses/tum_trajectory.txt --manifold se3
sets+=(swiss-roll)
[[ -n $folder ]] || sets+=(spiral knot grasps)

exec meanflow compare "${sets[@]}" --out results/defaults --case 'default: ' --seeds 3 \
    --metrics 'classifier,strays,mmd fine,negative log-likelihood,training seconds' --eval '--nll --draws 20' "$@"
