# Sourced by the scripts beside it. Makes .venv (or $ECX_VENV), installs ecx with the extras in $1, and enters it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${ECX_VENV:-.venv}
[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
source "$venv/bin/activate"
stamp="$venv/installed-$( (pwd; echo "$1"; cat setup.cfg requirements.txt) | cksum | cut -d' ' -f1)"
if [ ! -e "$stamp" ]; then
    echo "Installing ecx into $venv" >&2
    # PyTorch is only a reference in the tests, and this is the release that they are run against.
    [[ $1 != *peers* ]] || pip install --quiet torch==2.13.0
    pip install --quiet --editable ".$1"
    touch "$stamp"
fi
