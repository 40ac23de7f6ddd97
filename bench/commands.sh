#!/usr/bin/env bash
# The program's commands and the embedded generator. PEER_PYTHON names a Python that has pandas.
exec "${PEER_PYTHON:-python3}" -B "$(dirname "$0")/commands.py" "$@"
