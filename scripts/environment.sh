# Sourced by the other scripts. `use_environment EXTRA...` makes .venv in the checkout, installs the project
# into it with those extras, and activates it. Set PYTHON to choose the interpreter.

root="$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"

fail() {
    echo "Error: $*" >&2
    exit 1
}

is_recent_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    local candidate candidates=(python3 python python3.14 python3.13 python3.12 python3.11)
    if [[ -n "${PYTHON:-}" ]]; then candidates=("$PYTHON"); fi
    for candidate in "${candidates[@]}"; do
        if is_recent_python "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "phonepipe needs Python 3.11 or newer, and found $("${candidates[0]}" --version 2>/dev/null || echo none)." \
        "Install one, or name it: PYTHON=/path/to/python $0"
}

create_environment() {
    local python
    python="$(find_python)" || exit 1
    echo "Creating $venv" >&2
    "$python" -m venv --clear "$venv" >&2 ||
        fail "$python cannot create a virtual environment. On Debian and Ubuntu: sudo apt install python3-venv"
}

use_environment() {
    local extra stamp
    # A virtual environment holds absolute paths, so that of a moved checkout is made anew.
    if [[ -f "$venv/checkout" && "$(<"$venv/checkout")" != "$root" ]] || ! is_recent_python "$venv/bin/python" ||
        [[ ! -x "$venv/bin/pip" ]]; then
        create_environment
    fi
    echo "$root" >"$venv/checkout"
    for extra in "$@"; do
        stamp="$venv/installed-$extra.toml"
        if [[ ! -f "$stamp" || "$(<"$stamp")" != "$(<"$root/pyproject.toml")" ]]; then
            echo "Installing phonepipe[$extra]; the first time takes a few minutes." >&2
            (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -e ".[$extra]" >&2) ||
                fail "pip could not install phonepipe[$extra]; its message is above."
            cp "$root/pyproject.toml" "$stamp"
        fi
    done
    export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
}
