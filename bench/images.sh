#!/usr/bin/env bash
# The default one-step model on Fashion-MNIST: against flow matching at equal training cost, without its
# last stage, without labels, in float32, and at each guidance. With a PEER_PYTHON that has PyTorch, a
# second network judges too.
# Usage: images.sh [FOLDER] [OPTIONS of meanflow compare]
set -eu
source "$(dirname "$0")/data.sh"
add_fashion_mnist
out=results/images
labels=$folder/train-labels-idx1-ubyte.gz
metrics='frechet distance,precision,recall,label agreement,rarest class,microseconds per row,steps,training seconds'

# A step of fm is cheaper, so it takes more. It does best without the adaptive weight.
meanflow compare "${sets[@]}" --out $out --nfe 1,4,16 --metrics "$metrics" --case 'default: ' \
    --case 'fm: --method fm --steps 13000 --weight-power 0 --time-mean 0 --most-guidance 1' \
    --case 'unmatched: --matching 0' --case 'float32: --precision f32' "$@"

for run in "$out"/*.0; do
    meanflow plot "$run" --nfe 1 -o "${run%.0}.png"
done
for scale in 1 1.5 2 3 4; do
    printf '\nGuidance %s\n' $scale
    meanflow eval "$out"/*default.0 --guidance $scale
done

printf '\nWithout labels\n'
[[ -e $out/unlabelled.0 ]] || meanflow train "$folder/train-images-idx3-ubyte.gz" --out $out/unlabelled.0
meanflow eval $out/unlabelled.0 --label "$labels"

if "${PEER_PYTHON:-python3}" -c 'import torch' 2>/dev/null; then
    "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/second_opinion.py" "$folder" $out default:1 fm:16 unmatched:1 unlabelled:1
fi
