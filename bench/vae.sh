#!/usr/bin/env bash
# A published VAE in our layers and in diffusers. PEER_PYTHON names a Python that has diffusers.
# Usage: vae.sh VAE_FOLDER
exec "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/vae.py" "$@"
