#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the image.
set -euo pipefail
home=$(cd "$(dirname "$0")/.." && pwd)

if ! python3 -m venv "$home/tools" || ! ldconfig -p | grep libseccomp.so.2; then
    apt-get update
    apt-get install -y python3-venv libseccomp2
    python3 -m venv --clear "$home/tools"
fi
# The image's Python may be older than 3.11. If so, uv fetches one. It must not lie in root's home folder,
# since without Landlock the marking goes on as another user.
"$home/tools/bin/pip" install uv
export UV_PYTHON_INSTALL_DIR="$home/python" NUMBA_CACHE_DIR="$home/kernels"
PATH=/usr/local/bin:/usr/bin:/bin "$home/tools/bin/uv" venv --no-project --python ">=3.11" --seed "$home/env"
"$home/env/bin/pip" install "$home/source"
# Submissions may run on another processor than this one, and numba would then compile everything again.
NUMBA_CPU_NAME=generic "$home/env/bin/course" warm
# The fresh inputs are drawn from this number, so that every run of this image agrees.
"$home/env/bin/python" -c "import secrets; print(secrets.randbits(128))" > "$home/source/secret.txt"
chmod 700 "$home/source"
