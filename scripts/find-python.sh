#!/bin/sh
# Print the path of an interpreter of the version in .python-version. Download one through uv if none is installed.
# Usage, in the repository's root: find-python.sh [INTERPRETER]. With an argument, only that interpreter is considered.
version=$(cat .python-version)

exit_if_matches() {
    "$1" -c "import sys; sys.exit(1) if '%d.%d' % sys.version_info[:2] != '$version' else print(sys.executable)" 2>/dev/null && exit 0
}

install_uv() {
    python3 -m venv build/uv && build/uv/bin/pip install --only-binary :all: uv
}

if [ -n "$1" ]; then
    exit_if_matches "$1"
    echo "Inkproof needs Python $version, and $1 is not that version. Set PYTHON to another interpreter, or unset it." >&2
    exit 1
fi

for name in "python$version" python3 python; do
    exit_if_matches "$name"
done

uv=$(command -v uv) || { uv=build/uv/bin/uv; [ -x $uv ] || install_uv >/dev/null 2>&1; }
exit_if_matches "$("$uv" python find --system --no-project "$version" 2>/dev/null)"
if "$uv" python install --no-bin "$version" >/dev/null 2>&1; then
    exit_if_matches "$("$uv" python find --system --no-project "$version" 2>/dev/null)"
fi

echo "Inkproof needs Python $version, and none was found or could be downloaded. Install it from https://www.python.org/downloads/ or your package manager." >&2
exit 1
