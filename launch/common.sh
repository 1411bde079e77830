# Sourced by the launch scripts: takes --dry_run off the arguments, and defines `run` and `usage`.
dry_run=false
if [ "${1:-}" = --dry_run ]; then dry_run=true; shift; fi
ecx=("${PYTHON:-python3}" -m ecx)

quoted() { printf '%q ' "$@"; }
run() { if $dry_run; then quoted "$@"; echo; else exec "$@"; fi; }
usage() { sed -n '2,/^set /s/^# //p' "$0" >&2; exit 2; }
