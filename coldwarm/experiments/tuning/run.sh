#!/bin/sh
# Starts a command with the caches and settings that `coldwarm tune` found for it.
#
#   run COMMAND...          start it
#   run --facts [PYTHON]    print what is held against manifest.txt
#
# This folder is only read. The caches are copied to the temp folder, once for each user.
# shellcheck disable=SC2016,SC2088,SC2317,SC2329

tuned_here=$(dirname -- "$(readlink -f -- "$0")")
tuned_copy=

facts() {
    echo "arch: $(uname -m)"
    sed -n -E '/^$/q; s/^(model name|CPU part)[[:space:]]*: */cpu: /p
        s/^(flags|Features)[[:space:]]*: */cpu features: /p' /proc/cpuinfo
    #@facts
}

# Of the Python that the command names, or else of the one that was tuned.
versions() {
    case ${1##*/} in
        python | python[0-9]*) tuned_python=$1 ;;
        *) tuned_python=$2 ;;
    esac
    shift 2
    "$tuned_python" -B -c '
import os, sys
print("python:", sys.version.split()[0])
found = {}
for folder in reversed(sys.path):
    for entry in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if entry.endswith((".dist-info", ".egg-info")):
            name, _, version = entry.rpartition(".")[0].partition("-")
            found[name.lower().replace("_", "-").replace(".", "-")] = version
for name in sys.argv[1:]:
    print(name + ":", found.get(name, "not found"))' "$@" </dev/null
}

# Fills in {cache}, as coldwarm does, and becomes the command.
start() {
    for tuned_word do
        shift
        tuned_done=
        while [ "${tuned_word#*"{cache}"}" != "$tuned_word" ]; do
            need_own
            tuned_done=$tuned_done${tuned_word%%"{cache}"*}$tuned_copy/own
            tuned_word=${tuned_word#*"{cache}"}
        done
        set -- "$@" "$tuned_done$tuned_word"
    done
    exec "$@"
}

need_own() {
    [ -n "$tuned_copy" ] || tuned_copy=$(mktemp -d) || exit
    mkdir -p "$tuned_copy/own"
}

own_settings() {
    : #@own
}

start_untuned() {
    printf '%s\n' "$0: warning: $1. Starting without the saved caches and settings." >&2
    shift
    tuned_copy=
    own_settings
    start "$@"
}

is_mine() {
    [ -n "$(find "$1" -prune -user "$(id -u)" 2>/dev/null)" ]
}

copy_caches() {
    case ${TMPDIR:-} in
        '' | [!/]* | *[!A-Za-z0-9_./-]*) tuned_temp=/tmp ;; # compilers fail on other names
        *) tuned_temp=$TMPDIR ;;
    esac
    tuned_link=$tuned_temp/tuned-@ID@-$(id -u)
    # Caches hold code, so nobody else's copy will do.
    if is_mine "$tuned_link" && tuned_copy=$(readlink "$tuned_link") && is_mine "$tuned_copy"; then
        return
    fi
    tuned_copy=$(mktemp -d "$tuned_link-XXXXXX") || return
    if ! { cp -RPp "$tuned_here/cache/." "$tuned_copy" && chmod -R u+w "$tuned_copy" &&
        chmod 700 "$tuned_copy" && name_the_copy; }; then
        chmod -R u+w "$tuned_copy"
        rm -rf "$tuned_copy"
        return 1
    fi
    ln -sn "$tuned_copy" "$tuned_link" 2>/dev/null || : # another start was quicker
}

name_the_copy() {
    : #@paths
}

# For a cache that no variable moves. What is there already stays as it is.
put() {
    mkdir -p -- "$2" && cp -RPpn -- "$tuned_copy/$1/." "$2" 2>/dev/null
}

#@defaults
case ${1:-} in
    '') echo "Usage: $0 COMMAND..." >&2 && exit 2 ;;
    --facts) facts "${2:-}" && exit 0 || exit ;;
esac

tuned_facts=$(facts "$1" 2>/dev/null)
tuned_wanted=$(grep -v '^#' "$tuned_here/manifest.txt")
if [ "$tuned_facts" != "$tuned_wanted" ]; then
    tuned_other=$(printf '%s\n' "$tuned_facts" | grep -vxF -e "$tuned_wanted" | cut -c 1-60 | head -n 3 | paste -sd ';')
    start_untuned "manifest.txt does not fit this machine${tuned_other:+ ($tuned_other)}" "$@"
fi
if [ -d "$tuned_here/cache" ] && ! copy_caches; then
    start_untuned "the caches could not be copied to $tuned_temp" "$@"
fi
own_settings
#@settings
start "$@"
