#!/usr/bin/env bash
# Flow matching against the default one-step model, in both precisions, on Fashion-MNIST, at equal training cost.
# Usage: images.sh [FOLDER] [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_fashion_mnist
out=results/images

# A step of fm is cheaper, so it takes more. It does best without the adaptive weight.
meanflow compare "${sets[@]}" --out $out --case 'default: ' --case 'bf16: --precision bf16' \
    --case 'fm: --method fm --steps 6200 --weight-power 0 --time-mean 0' --nfe 1,2,4,16 --eval '--rows 5000' "$@"

for run in "$out"/*.0; do
    for calls in 1 4 16; do
        meanflow plot "$run" --nfe $calls -o "${run%.0}.$calls.png"
    done
done
