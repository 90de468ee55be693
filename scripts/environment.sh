# Sourced by the other scripts. `use_environment EXTRA...` makes .venv in the checkout, installs the project into it
# with those extras, and activates it. The interpreter is the one in .python-version, unless PYTHON names another.

root="$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)"
venv="$root/.venv"
python_version="$(<"$root/.python-version")"

fail() {
    echo "Error: $*" >&2
    exit 1
}

version_of() {
    "$1" -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null
}

find_python() {
    local candidate
    if [[ -n "${PYTHON:-}" ]]; then
        "$PYTHON" -c "import sys; assert sys.version_info >= (${python_version/./, }); print(sys.executable)" 2>/dev/null ||
            fail "PYTHON=$PYTHON is not Python $python_version or newer."
        return
    fi
    # In the checkout, pyenv's shims follow .python-version.
    cd "$root"
    for candidate in "python$python_version" python3 python; do
        if [[ "$(version_of "$candidate")" == "$python_version" ]]; then
            "$candidate" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    fail "phonepipe needs Python $python_version, and found $(python3 --version 2>/dev/null || echo none)." \
        "Install it, or name it: PYTHON=/path/to/python $0"
}

create_environment() {
    echo "Creating $venv" >&2
    "$1" -m venv --clear "$venv" >&2 ||
        fail "$1 cannot create a virtual environment. On Debian and Ubuntu: sudo apt install python3-venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv >&2 ||
        fail "pip could not install uv; its message is above."
    echo "$root" >"$venv/checkout"
}

use_environment() {
    local python index extra missing=()
    python="$(find_python)" || exit 1
    # A virtual environment holds absolute paths, so that of a moved checkout is made anew.
    if [[ ! -x "$venv/bin/uv" || ! -f "$venv/checkout" || "$(<"$venv/checkout")" != "$root" ]] ||
        [[ "$(version_of "$venv/bin/python")" != "$(version_of "$python")" ]]; then
        create_environment "$python"
    fi
    export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
    # uv installs no bytecode, and without it each start of Python would compile the libraries again.
    unset PYTHONDONTWRITEBYTECODE
    # uv does not read pip's settings.
    if index="${PIP_INDEX_URL:-$(python -m pip config get global.index-url 2>/dev/null)}"; then
        export UV_DEFAULT_INDEX="${UV_DEFAULT_INDEX:-$index}"
    fi

    for extra in "$@"; do
        cmp -s "$venv/installed-$extra.toml" "$root/pyproject.toml" || missing+=("$extra")
    done
    if [[ ${#missing[@]} -gt 0 ]]; then
        extra="$(IFS=, && echo "${missing[*]}")"
        echo "Installing phonepipe[$extra]; the first time takes a minute or two." >&2
        (cd "$root" && uv pip install --quiet --editable ".[$extra]" >&2) ||
            fail "uv could not install phonepipe[$extra]; its message is above."
        for extra in "${missing[@]}"; do
            cp "$root/pyproject.toml" "$venv/installed-$extra.toml"
        done
    fi
}
