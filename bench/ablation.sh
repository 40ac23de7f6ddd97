#!/usr/bin/env bash
# The ablation of the MeanFlow paper (arXiv 2505.13447), by its own recipe but with
# a tiny DiT on Fashion-MNIST, and so a higher rate.
# The published figures are FID on ImageNet, so only their directions compare.
# Usage: ablation.sh [FOLDER] [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_fashion_mnist

cases=()
while IFS='|' read -r name options fid; do
    cases+=(--case "$name: $options")
    [[ -z $fid ]] || cases+=(--published "Fashion-MNIST|$name|frechet distance|$fid")
done <<'TEXT'
base||61.06
share 0%|--jump-share 0|328.91
share 50%|--jump-share 0.5|
share 100%|--jump-share 1|67.32
tangent (v,0,0)|--method v00|138 to 329
tangent (v,1,0)|--method v10|138 to 329
tangent (v,1,1)|--method v11|138 to 329
inputs (t,r)|--time-inputs t,r|
inputs (t,r,t-r)|--time-inputs t,r,gap|
input t-r|--time-inputs gap|
uniform times|--times uniform|65.90
time mean 0.4|--time-mean 0.4|
p = 0|--weight-power 0|79.75
p = 0.5|--weight-power 0.5|63.98
guidance 2|--guidance 2|20.15
guidance 3|--guidance 3|15.53
guidance 2, kappa 0.5|--guidance 2 --kappa 0.5|19.15
smaller|--width 48 --depth 2|
larger|--width 144 --depth 4|
improved|--method imf|
improved, second head|--method imf-full|
predicting the image|--predicts image|
smaller, predicting the image|--width 48 --depth 2 --predicts image|
bfloat16|--precision bf16|
TEXT

exec wrong_tangents compare "${sets[@]}" "${cases[@]}" --out results/ablation --eval '--rows 2000' \
    --train '--preset paper --rate 5e-3 --patch 7 --width 96 --depth 3 --heads 3 --shard 16 --steps 1000 --ema 0.98' \
    --metrics 'frechet distance,precision,recall,label agreement' "$@"
