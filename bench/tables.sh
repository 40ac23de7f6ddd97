#!/usr/bin/env bash
# The tables of the Riemannian MeanFlow paper (arXiv 2603.10718), by its own recipe but with a smaller
# network, batch and number of steps, and so a higher rate. Our recipe, without cells, stands beside it.
# Usage: tables.sh [DATA_FOLDER] [OPTIONS of meanflow compare, such as --only 'fire/' or --seeds 3]
set -eu
source "$(dirname "$0")/data.sh"
out=results/tables
add_earth
add_rna
if [[ -n $folder && -e $folder/torsions/protein_top100.tsv ]]; then
    mkdir -p $out
    for class in General Glycine Proline Pre-Pro; do
        awk -F '\t' -v class=$class '$4 ~ "^" class "\r?$"' "$folder/torsions/protein_top100.tsv" >$out/$class.tsv
        sets+=("${class,,}: $out/$class.tsv --manifold torus --columns 2,3")
    done
fi
sets+=(swiss-roll)
add_rotations_and_poses
[[ -n $folder ]] || sets+=(spiral knot grasps)

recipe='--preset paper-riemannian --width 64 --batch 256 --rate 5e-3'
cases=()
for method in fm consistency lagrangian meanflow meanflow-mt; do
    cases+=(--case "$method: $recipe --method $method")
done
cases+=(--case 'our recipe: --prior fitted')

# The paper's one-step figures for RFM, RCT, G-LSD, RMF and RMF-MT.
published=()
while IFS=, read -r set metric figures; do
    IFS=, read -ra figures <<<"$figures"
    i=0
    for case in fm consistency lagrangian meanflow meanflow-mt; do
        [[ -z ${figures[i]} ]] || published+=(--published "$set|$case|$metric|${figures[i]}")
        i=$((i + 1))
    done
done <<'TEXT'
volcano,mmd paper,0.351,0.155,0.115,0.092,0.102
earthquake,mmd paper,0.309,0.053,0.032,0.042,0.035
flood,mmd paper,0.272,0.086,0.065,0.068,0.048
fire,mmd paper,0.377,0.080,0.027,0.042,0.032
rna,marginal mmd paper,0.68,0.11,0.08,,0.07
TEXT

meanflow compare "${sets[@]}" "${cases[@]}" "${published[@]}" --out $out --train '--steps 3000' --eval '--draws 20' \
    --metrics 'mmd paper,marginal mmd paper,mmd fine,steps,training seconds' "$@"

# How often PCGrad's two gradients conflict, against what it gains over plain MeanFlow.
awk -F , '
    $4 != "all" { next }
    $5 == "conflict share" && $2 == "meanflow-mt" { if (!runs[$1]++) order[++count] = $1; share[$1] += $7 }
    $5 == "mmd paper" { mmd[$1, $2] += $7; seeds[$1, $2]++ }
    END {
        print "\n| data | steps with a conflict | MMD of meanflow / meanflow-mt |\n|---|---|---|"
        for (i = 1; i <= count; i++) {
            set = order[i]
            if (seeds[set, "meanflow"] == runs[set])
                printf "| %s | %.0f%% | %.2f |\n", set, 100 * share[set] / runs[set], mmd[set, "meanflow"] / mmd[set, "meanflow-mt"]
        }
    }' $out/table.csv | tee -a $out/table.md
