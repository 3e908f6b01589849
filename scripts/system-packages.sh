#!/bin/sh
# On Debian and its relatives, install what Qt needs, or print the line that does.
# --for-tests adds a virtual screen and a browser; --for-venv installs only Python's venv module,
# and --for-imagej only ImageJ, Java and the screen.
set -eu
command -v dpkg-query >/dev/null || exit 0

wanted="libgl1 libegl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon-x11-0 libxcb-cursor0
libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
case "${1:-}" in
--for-tests)
    wanted="$wanted xvfb xauth"
    { command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null ||
        wanted="$wanted chromium"
    ;;
--for-imagej) wanted="libij-java default-jdk xvfb xauth" ;;
--for-venv) wanted="python3-venv" ;;
esac

installed() {
    dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

missing=""
for package in $wanted; do
    # Newer releases renamed some libraries when they moved to a 64-bit time_t.
    installed "$package" || installed "${package}t64" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    as_root=""
elif [ -z "${DISPLAY:-}${WAYLAND_DISPLAY:-}" ] && sudo -n true 2>/dev/null; then
    as_root="sudo -n"
else
    echo "Some system packages are missing. Install them with this line, then try again:" >&2
    echo "    sudo apt-get update && sudo apt-get install$missing" >&2
    exit 1
fi
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
